using System.Collections.Generic;
using Relayd;
using UnityEngine;

/// <summary>
/// Put it on an empty object, run <c>relayd serve</c>, and start the game twice with different players.
/// Each player steers a cube, and every copy of the game computes the same positions.
/// </summary>
public sealed class LockstepCubes : MonoBehaviour
{
    const int UnitsPerMetre = 1000, FullSpeed = 100;

    public string address = "127.0.0.1:7777";
    public string room = "cubes";
    public uint player = 1;

    // The simulation is integers that only frames change. Floats are for drawing.
    sealed class Cube
    {
        public uint Player;
        public int X, Z, LastX, LastZ, SpeedX, SpeedZ;
        public Transform View;
    }

    readonly List<Cube> cubes = new List<Cube>();
    Client client;

    void OnEnable() =>
        client = new Client(address, new ClientOptions { Room = room, Player = player, KeepAlive = true });

    // Leave gives the seat up. Dispose would keep it, for a new client with this one's ResumeToken.
    void OnDisable()
    {
        client.Leave();
        cubes.ForEach(cube => Destroy(cube.View.gameObject));
        cubes.Clear();
    }

    void Update()
    {
        client.SetInput(
            moveX: Mathf.RoundToInt(Input.GetAxisRaw("Horizontal") * FullSpeed),
            moveY: Mathf.RoundToInt(Input.GetAxisRaw("Vertical") * FullSpeed));

        foreach (Frame frame in client.Poll(paced: true))
        {
            if (frame.Tick == 0)
                foreach (Seat seat in client.Match.Seats)
                    Spawn(seat.Player);
            Step(frame);
            client.ReportHash(frame.Tick, Hash());
        }

        foreach (Cube cube in cubes)
            cube.View.position = Vector3.Lerp(
                Metres(cube.LastX, cube.LastZ), Metres(cube.X, cube.Z), client.Alpha);

        foreach (Notice notice in client.Notices())
            if (notice.Kind == NoticeKind.Desync)
                Debug.LogError($"The games differ at tick {notice.Tick}.");

        if (client.Error != null)
            Debug.LogError($"{client.Error.Code}: {client.Error.Message}");
        if (client.State is ClientState.Ended or ClientState.Closed)
            enabled = false;
    }

    void Spawn(uint owner)
    {
        Transform view = GameObject.CreatePrimitive(PrimitiveType.Cube).transform;
        cubes.Add(new Cube { Player = owner, X = 2 * UnitsPerMetre * cubes.Count, View = view });
    }

    void Step(Frame frame)
    {
        foreach (Cube cube in cubes)
        {
            foreach (FrameEvent change in frame.Events)
                if (change.Player == cube.Player && change.Kind is EventKind.Offline or EventKind.Left)
                    (cube.SpeedX, cube.SpeedZ) = (0, 0);
            // An input that missed its tick is unknown, so the cube keeps its speed.
            if (frame.Input(cube.Player) is FrameInput input)
                (cube.SpeedX, cube.SpeedZ) = (Limit(input.MoveX), Limit(input.MoveY));
            (cube.LastX, cube.LastZ) = (cube.X, cube.Z);
            (cube.X, cube.Z) = (cube.X + cube.SpeedX, cube.Z + cube.SpeedZ);
        }
    }

    ulong Hash()
    {
        ulong hash = 0;
        foreach (Cube cube in cubes)
            hash = unchecked((hash * 1_000_003 + (uint)cube.X) * 1_000_003 + (uint)cube.Z);
        return hash;
    }

    // Another player's client may send any number.
    static int Limit(int speed) => Mathf.Clamp(speed, -FullSpeed, FullSpeed);

    static Vector3 Metres(int x, int z) => new Vector3((float)x / UnitsPerMetre, 0, (float)z / UnitsPerMetre);
}
