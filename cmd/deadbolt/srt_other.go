//go:build !unix

package main

import (
	"errors"
	"os"
)

func openControl(int) (*os.File, error) { return nil, errors.ErrUnsupported }
