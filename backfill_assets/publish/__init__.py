"""The followers, which show the ledger to readers. Each catches up with it, after a command or a crash."""
