//go:build !linux && !darwin

package store

import (
	"errors"
	"os"
)

func setAttribute(*os.File, string) error { return errors.ErrUnsupported }

func attribute(string) (string, error) { return "", errors.ErrUnsupported }
