"""The decorator that enters a function in a module's list of faults."""

from testkit.trials.board import Fault, Hook, Level


class FaultList(list[Fault]):
    def register(self, name: str, stage: str, level: Level, hook: Hook, **fields):
        def append_fault(function):
            self.append(Fault(name, stage, level, hook, function, **fields))
            return function

        return append_fault
