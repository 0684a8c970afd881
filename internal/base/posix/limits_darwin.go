package posix

const lockedMemory = 6 // RLIMIT_MEMLOCK
