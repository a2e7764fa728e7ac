from frugalfed.deploy.link_output import without_lost_connections

EXPIRED = "[SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed: certificate has expired"
FRAMES = ["Traceback (most recent call last):", '  File "default.py", line 1', "    yield"]


def test_a_traceback_is_left_out_only_if_it_tells_of_a_lost_connection():
    chained = ["", "The above exception was the direct cause of the following exception:", ""]
    lost = [*FRAMES, f"httpcore.ConnectError: {EXPIRED}", *chained]
    lost += [*FRAMES, f"httpx.ConnectError: {EXPIRED}", *FRAMES, "httpx.ReadError: reset"]
    fault = [*FRAMES, "KeyError: 'floats'"]
    lines = ["Starting", *lost, "Going on", *fault]
    assert [*without_lost_connections(lines)] == ["Starting", "Going on", *fault]
