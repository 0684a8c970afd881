package posix

const lockedMemory = 8 // RLIMIT_MEMLOCK
