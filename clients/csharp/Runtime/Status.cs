#nullable enable
using Relayd.Core;
using Relayd.Protocol;

namespace Relayd
{
    /// <summary>How a client stands, as far as its game has been shown.</summary>
    internal sealed class Status
    {
        readonly Session session;
        readonly Replica replica;

        public Status(Session session) => (this.session, replica) = (session, session.Replica);

        public bool Closed { get; set; }
        public RelayError? Error { get; private set; }
        public Result? Result { get; private set; }

        /// <summary>Only after the game has had the last frame, so a loop on State misses none.</summary>
        public void ShowTheEnd()
        {
            if (replica.HasFrames || replica.CanRead || Closed)
                return;
            Result = replica.Fault == null ? replica.Playback.Result : null;
            if (Result?.Aborted == true)
                Close(new RelayError(ErrorCode.RoomClosed, $"the room was closed: {Result.Reason}"));
            else if (Result == null && session.Stopped)
                Close(replica.Fault ?? session.Error);
        }

        void Close(RelayError? error)
        {
            (Closed, Error) = (true, error);
            session.Stop(error);
        }

        public ClientState FindState()
        {
            if (Closed)
                return ClientState.Closed;
            if (Result != null)
                return ClientState.Ended;
            if (session.Resuming)
                return ClientState.Resuming;
            return replica.State.Phase switch
            {
                Phase.Lobby when !replica.Entered => ClientState.Connecting,
                Phase.Lobby => ClientState.Lobby,
                Phase.Loading => ClientState.Loading,
                Phase.Paused => ClientState.Paused,
                _ => ClientState.Running,
            };
        }
    }
}
