import json
import subprocess
import sys


class Tune:
    """Runs the real command in a new process."""

    command = (sys.executable, "-m", "tuner")

    def __call__(self, *words, code=0, **options):
        done = subprocess.run(
            [*self.command, *map(str, words)], capture_output=True, text=True, **options
        )
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def json(self, *words, **options):
        return json.loads(self(*words, "--json", **options).stdout)

    def refusal(self, *words, code=2, **options):
        """The one line that the command fails with."""
        done = self(*words, code=code, **options)
        assert done.stdout == ""
        [line] = done.stderr.splitlines()
        return line
