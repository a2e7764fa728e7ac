"""Watching, and tampering with, the tasks and replies of a run in this process."""

from frugalfed.client.worker import Worker


class Traffic(list):
    """(task, reply) pairs. `before(worker, task)` may return a task to deliver in its place."""

    def __init__(self, patch, before=None):
        answer = Worker.__call__

        def watched(worker, task):
            task = (before and before(worker, task)) or task
            self.append((task, reply := answer(worker, task)))
            return reply

        patch.setattr(Worker, "__call__", watched)
        self.unwatched = answer

    def of(self, kind):
        return [(task, reply) for task, reply in self if task.kind == kind]
