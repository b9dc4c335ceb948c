"""A limit on the threads that BLAS starts by itself."""

from threading import RLock
from typing import Any

from shrinkcast.numerics.memo import cached


class _OneThread:
    """Entered by any number of threads at once. The last to leave restores what the first found."""

    def __init__(self) -> None:
        self.lock, self.holders = RLock(), 0

    @cached
    def libraries(self) -> Any:
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self.lock:
            if not self.holders:
                self.limit = self.libraries.limit(limits=1)
            self.holders += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                self.limit.restore_original_limits()


one_blas_thread = _OneThread()
"""On small products BLAS's threads cost more than they save, and they would compete with ours."""
