"""Fits a line by gradient descent, or applies one, with nothing but the standard library."""

from __future__ import annotations

import random

from protocol import SEED, report, step_options, time_steps

SLOPE, OFFSET = 3.0, -1.0


class Line:
    def __init__(self, points: list[tuple[float, float]]) -> None:
        self.points = points
        self.slope = self.offset = 0.0

    def infer(self) -> list[float]:
        return [self.slope * x + self.offset for x, _ in self.points]

    def errors(self) -> list[float]:
        guesses = self.infer()
        return [guesses[index] - y for index, (_, y) in enumerate(self.points)]

    def train(self) -> None:
        errors = self.errors()
        self.slope -= sum(errors[i] * x for i, (x, _) in enumerate(self.points)) / len(errors)
        self.offset -= sum(errors) / len(errors)


def main() -> None:
    options = step_options(["line"]).parse_args()
    if options.device == "gpu":
        raise SystemExit("asked for a GPU, but this workload runs only on the CPU")
    generator = random.Random(SEED)
    inputs = [generator.uniform(-1, 1) for _ in range(options.batch)]
    line = Line([(x, SLOPE * x + OFFSET + generator.gauss(0, 0.1)) for x in inputs])
    if options.task == "infer":
        line.slope, line.offset = SLOPE, OFFSET
    time_steps(line.train if options.task == "train" else line.infer, lambda: None, options)
    report(loss=sum(error**2 for error in line.errors()) / options.batch, device="cpu")


if __name__ == "__main__":
    main()
