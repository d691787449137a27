from tests.support import seat_players


def lobby(net, count=2, **options):
    """Players 1 to `count`, who start when all are ready, with no notices waiting."""
    players = seat_players(net, count, **{"start": "ready"} | options)
    net.run(0.2)
    for player in players:
        player.notices()
    return players


def start(net, *players):
    for player in players:
        player.ready()
    net.run_until(lambda: all(player.frames for player in players))


def as_released(monkeypatch, make):
    """A client that offers no capability, as those of relayd 1.0 do."""
    with monkeypatch.context() as patch:
        patch.setattr("relayd.client.core.credentials._USUAL_OFFERS", 0)
        return make()
