"""Types at a command on a pseudo-terminal; terminal.lua describes the steps.

Reads {"command", "rows", "columns", "steps"} as JSON from a file. Writes what appeared during each
step, then the exit status or minus the signal, with a zero byte after each.
"""

import fcntl
import json
import os
import pty
import re
import select
import signal
import struct
import sys
import termios
import time

PATIENCE = 60
PROMPT = re.compile(rb"\x1b\[\?2004h[^>]*>+ ")


class Terminal:
    def __init__(self, command, rows, columns):
        self.child, self.master = pty.fork()
        if self.child == 0:
            self.resize(0, rows, columns)
            # A job in the background, or under nohup, inherits some of these ignored.
            for name in ("HUP", "INT", "PIPE", "QUIT", "TERM", "TSTP"):
                signal.signal(signal.Signals["SIG" + name], signal.SIG_DFL)
            os.execvp("sh", ["sh", "-c", command])
        os.set_blocking(self.master, False)
        self.unread = b""
        self.unsent = b""

    @staticmethod
    def resize(descriptor, rows, columns):
        fcntl.ioctl(descriptor, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def exchange(self, seconds):
        """Sends and receives what it can, and says whether the terminal is still open."""
        writers = [self.master] if self.unsent else []
        readable, writable, _ = select.select([self.master], writers, [], seconds)
        try:
            if writable:
                self.unsent = self.unsent[os.write(self.master, self.unsent) :]
            if readable:
                data = os.read(self.master, 65536)
                self.unread += data
                return bool(data)
        except BlockingIOError:
            pass
        except OSError:
            return False
        return True

    def act(self, step):
        self.unsent += step["keys"].encode()
        if "signal" in step:
            os.kill(self.child, signal.Signals["SIG" + step["signal"]])
        if "columns" in step:
            self.resize(self.master, 24, int(step["columns"]))

    def take(self, step):
        wanted = re.compile(re.escape(step["shows"].encode())) if "shows" in step else PROMPT
        deadline, again = time.monotonic() + PATIENCE, 0.0
        while not again or "ends" in step or not (found := wanted.search(self.unread)):
            if time.monotonic() > again:
                self.act(step)
                again = time.monotonic() + float(step.get("every", 2 * PATIENCE))
            is_open = self.exchange(0.02)
            if not is_open and "ends" in step:
                return self.unread
            if not is_open or time.monotonic() > deadline:
                os.kill(self.child, signal.SIGKILL)
                sys.exit(f"after {str(step)[:200]}, the terminal shows {self.unread[-2000:]!r}")
        shown, self.unread = self.unread[: found.end()], self.unread[found.end() :]
        return shown


def main():
    with open(sys.argv[1], encoding="utf-8") as file:
        plan = json.load(file)
    terminal = Terminal(plan["command"], plan["rows"], plan["columns"])
    for step in plan["steps"]:
        sys.stdout.buffer.write(terminal.take(step) + b"\0")
    status = os.waitstatus_to_exitcode(os.waitpid(terminal.child, 0)[1])
    sys.stdout.buffer.write(b"%d\0" % status)


main()
