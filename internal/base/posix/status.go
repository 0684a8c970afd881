package posix

// The exit statuses of a program that runs another, as env(1) has them.
const (
	StatusFailed   = 125
	StatusRefused  = 126
	StatusNotFound = 127
)
