"""What a client knows now: the half of `relayd.Client` that changes nothing."""

from relayd.client.core.views import ClientStats, RosterEntry, State
from relayd.client.driver import Driver
from relayd_protocol.codes import ErrorCode, Role
from relayd_protocol.errors import RelayError
from relayd_protocol.model import Match, Result
from relayd_protocol.options import Options


class Status:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._session = driver.session
        self._replica = driver.session.replica

    @property
    def state(self) -> State:
        replica = self._replica
        if self._driver.closed or self.error:
            return State.CLOSED
        if replica.state.ended:
            return State.RUNNING if replica.frames else State.ENDED
        if not replica.state.opened or (self.role is Role.PLAYER and not replica.seat):
            return State.CONNECTING
        return State.RESUMING if self._session.joining else State(replica.state.phase.value)

    @property
    def error(self) -> RelayError | None:
        error, result, trouble = self._session.error, self.result, self._driver.transport.trouble
        if result and result.reason.aborted:
            return RelayError(ErrorCode.ROOM_CLOSED, f"the room was closed: {result.reason}")
        if error and error.code is ErrorCode.NETWORK_ERROR and trouble:
            return RelayError(error.code, f"{error.message} ({trouble})")
        return error

    @property
    def result(self) -> Result | None:
        """Set once the match has ended and `poll` has returned its last frame."""
        return None if self._replica.frames else self._replica.state.result

    @property
    def match(self) -> Match | None:
        return self._replica.playback.match

    @property
    def options(self) -> Options | None:
        """The room's options, known from the lobby on."""
        return self._replica.state.options if self._replica.state.opened else None

    @property
    def room(self) -> str | None:
        return self._replica.welcome.room if self._replica.welcome else None

    @property
    def player(self) -> int | None:
        return self._replica.welcome.player if self._replica.welcome else None

    @property
    def role(self) -> Role | None:
        return self._replica.welcome.role if self._replica.welcome else None

    @property
    def leader(self) -> int | None:
        return self._replica.state.leader

    @property
    def roster(self) -> tuple[RosterEntry, ...]:
        """The seats in join order, each with its link's quality."""
        return self._replica.roster()

    @property
    def resume_token(self) -> str | None:
        """Retakes this seat from a new client. Keep it as secret as a password."""
        return self._session.token.encode() if self._session.token else None

    @property
    def frames_behind(self) -> int:
        """Frames that the relay has committed and `poll` has not returned yet."""
        return self._replica.frames_behind

    @property
    def alpha(self) -> float:
        """After a paced poll, how far the time is from the last frame to the next, from 0 to 1."""
        return self._replica.pacer.alpha

    def stats(self) -> ClientStats:
        session, replica, link = self._session, self._replica, self._session.link
        traffic = self._driver.traffic
        return ClientStats(
            frames=replica.state.tick,
            digest=replica.state.digest,
            inputs_sent=replica.controls.inputs_sent,
            inputs_missed=replica.controls.inputs_missed,
            rtt_ms=link.rtt_s * 1000 if link else 0.0,
            lead_ms=link.clock.lead_s * 1000 if link else 0.0,
            loss_up=link.loss_up.rate if link else 0.0,
            loss_down=link.loss_down.rate if link else 0.0,
            datagrams_sent=traffic["datagrams_sent"],
            datagrams_received=traffic["datagrams_received"],
            datagrams_dropped=session.dropped,
            bytes_sent=traffic["bytes_sent"],
            bytes_received=traffic["bytes_received"],
            resumes=session.resumes,
        )
