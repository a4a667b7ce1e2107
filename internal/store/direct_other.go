//go:build !linux

package store

import (
	"errors"
	"os"
)

func diskOf(*os.File) Disk { return 0 }

func freeBytes(*os.File) int64 { return 0 }

func reopenDirect(*os.File, int) (*os.File, error) { return nil, errors.ErrUnsupported }

func readOnce(*os.File, []byte, int64) (int, error) { return 0, errors.ErrUnsupported }
