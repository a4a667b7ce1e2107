//go:build unix && !linux

package store

import "os"

func readACL(string) ([]byte, error) { return nil, nil }

func writeACL(*os.File, []byte) error { return nil }
