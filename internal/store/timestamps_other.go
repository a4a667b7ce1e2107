//go:build !linux

package store

import (
	"os"
	"time"
)

// fileClock returns a time that is no later than the clock from which the system takes timestamps. It allows for the
// longest tick of any system, which is the 16 ms of Windows.
func fileClock() time.Time { return time.Now().Add(-16 * time.Millisecond) }

// protectMappings can do nothing here: these systems set the timestamps when a mapping is flushed or closed.
func protectMappings(*os.File) bool { return true }
