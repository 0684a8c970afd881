package held

import "golang.org/x/sys/unix"

// searchOnly opens a folder that may not be listable.
const searchOnly = unix.O_PATH
