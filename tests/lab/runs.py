"""One run of the noderoll binary, or of a program that it is compared with."""

import json
import os
import shlex
import signal
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from lab.kube import Json
from lab.process import spawn
from lab.waiting import wait_for

REPOSITORY = Path(__file__).parents[2]
BINARY = Path(os.environ.get("NODEROLL", REPOSITORY / "target/debug/noderoll"))


class Run:
    def __init__(
        self,
        args: Sequence[str | Path],
        env: Mapping[str, str],
        logs: Path,
        program: Path = BINARY,
        folder: Path | None = None,
    ) -> None:
        if not program.is_file():
            raise FileNotFoundError(f"{program} is missing: run `cargo build`, or set NODEROLL")
        name = "noderoll" if program == BINARY else program.name
        self.command = shlex.join([name, *map(str, args)])
        self._stdout = logs.with_suffix(".stdout")
        self._stderr = logs.with_suffix(".stderr")
        self._process = spawn([program, *args], env, self._stdout, self._stderr, folder)

    @property
    def stdout(self) -> str:
        return self._stdout.read_text()

    @property
    def events(self) -> list[Json]:
        """The events that the program has printed with `-o json`, one on each line."""
        return [json.loads(line) for line in self.stdout.splitlines()]

    @property
    def stderr(self) -> str:
        return self._stderr.read_text()

    @property
    def raw_output(self) -> bytes:
        """Stdout and stderr as bytes. Reading text would turn a carriage return into a newline."""
        return self._stdout.read_bytes() + self._stderr.read_bytes()

    @property
    def error(self) -> str:
        """The final error message, joined into one line."""
        diagnostics = self.stderr.partition("\N{MULTIPLICATION SIGN}")[2]
        return " ".join(diagnostics.replace("│", "").split())

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def says(self, *phrases: str) -> bool:
        """Returns whether the output contains every phrase, ignoring case and line wrapping."""
        output = _normalise(self.stdout + self.stderr)
        return all(_normalise(phrase) in output for phrase in phrases)

    def wait(self, timeout: float | None = 300) -> int:
        """Waits for the exit code. With a timeout this polls, so it can return up to 50 ms late."""
        return self._process.wait(timeout)

    def expect(self, code: int) -> "Run":
        found = self.wait()
        assert found == code, f"`{self.command}` exited with {found}, not {code}"
        return self

    def until(self, what: str, probe: Callable[[], object]) -> None:
        """Waits until `probe` is true, and fails if the program exits before that."""

        def check() -> object:
            code = self.exit_code
            answer = probe()
            assert answer or code is None, f"`{self.command}` exited with {code} before {what}"
            return answer

        wait_for(what, check)

    def until_it_says(self, *phrases: str) -> None:
        self.until(f"it says {phrases}", lambda: self.says(*phrases))

    def send(self, signum: signal.Signals) -> None:
        self._process.send_signal(signum)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def transcript(self) -> str:
        return f"$ {self.command}\n{self.stdout}{self.stderr}[exit {self.exit_code}]\n"


def _normalise(text: str) -> str:
    # Diagnostics and tables break long lines anywhere, and draw a margin.
    return "".join(text.lower().replace("│", "").split())
