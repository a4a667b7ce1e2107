//go:build !linux

package store

import (
	"os"
	"time"
)

func fileClock() time.Time { return time.Now() }

// clockTick is that of Windows, which is longer than the others'.
func clockTick() time.Duration { return 16 * time.Millisecond }

// protectMappings can do nothing here: these systems set the timestamps when a mapping is flushed or closed.
func protectMappings(*os.File) bool { return true }
