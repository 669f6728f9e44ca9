"""A BMC on loopback that a real ipmitool can log in to, and that answers DCMI's power reading.

pyghmi keeps its sockets and its thread for good, so it runs in a process of its own, which asks
the test's process for each answer.
"""

import json
import signal
import struct
import subprocess
import sys
import threading

USER, PASSWORD = "monitor", "s3cret-of-the-bmc"
_AUTHENTICATION = {3: 1, 17: 3}  # By cipher suite.


class IpmiBmc:
    """`watts` is a number or a function. It and `code` may be changed at any time."""

    def __init__(self, watts=300, *, suites=(3, 17), password=PASSWORD, least_privilege=2):
        self.watts, self.code = watts, 0  # DCMI's completion code.
        self.logins = self.logouts = self.readings = self.port = 0  # A refused login counts too.
        self._password, self._options = password, [suites, password, least_privilege]

    @property
    def entry(self):
        """For `rigbench_meters` and for `Bench`."""
        login = {"user": USER, "password": self._password}
        return {"type": "ipmi", "host": "127.0.0.1", "port": self.port, **login}

    def __enter__(self):
        self._process = subprocess.Popen(
            [sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._say([self.port, *self._options])
        self.port = int(self._process.stdout.readline())
        self._thread = threading.Thread(target=self._answer, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._thread.join()
        self._process.communicate()

    def fall_silent(self):
        self._process.send_signal(signal.SIGSTOP)

    def reset(self):
        """It forgets its sessions."""
        self.__exit__()
        self.__enter__()

    def _say(self, value):
        try:
            print(json.dumps(value), file=self._process.stdin, flush=True)
        except BrokenPipeError:
            return

    def _answer(self):
        for line in self._process.stdout:
            setattr(self, line.strip(), getattr(self, line.strip()) + 1)
            if line == "readings\n":
                self._say([self.code, round(self.watts() if callable(self.watts) else self.watts)])


def _serve(port, suites, password, least_privilege):
    from pyghmi.ipmi.bmc import Bmc
    from pyghmi.ipmi.private import serversession

    class Session(serversession.ServerSession):
        def create_open_session_response(self, request):
            response = super().create_open_session_response(request)
            if request[12] not in map(_AUTHENTICATION.get, suites):
                response[1] = 0x11  # No cipher suite matches.
            return response

        def _got_rakp1(self, data):
            print("logins", flush=True)
            super()._got_rakp1(data)

        def close_server_session(self):
            print("logouts", flush=True)

        clientpriv = 2

    class Dcmi(Bmc):
        def handle_raw_request(self, request, session):
            if (request["netfn"], request["command"], *request["data"]) != (0x2C, 2, 0xDC, 1, 0, 0):
                return super().handle_raw_request(request, session)
            if session.clientpriv < least_privilege:
                return session.send_ipmi_response(code=0xD4)
            print("readings", flush=True)
            code, watts = json.loads(sys.stdin.readline())
            # The least, most and mean are of another span, and must not be taken for the reading.
            data = struct.pack("<B4H2IB", 0xDC, watts, 7, 9999, 55, 1_700_000_000, 300_000, 0x40)
            return session.send_ipmi_response(code=code, data=b"" if code else data)

    serversession.ServerSession = Session
    bmc = Dcmi({USER: password}, port=port, address="::ffff:127.0.0.1")
    bmc.port = bmc.serversocket.getsockname()[1]
    print(bmc.port, flush=True)
    bmc.listen()


if __name__ == "__main__":
    _serve(*json.loads(sys.stdin.readline()))
