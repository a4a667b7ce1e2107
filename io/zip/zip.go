// Package zip has the records of zip archives, for the formats that are made of them.
//
// It stands in for archive/zip, which allocates for as many members as a file claims to have,
// and cannot lay out an archive before the members' bytes exist.
package zip

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
)

// The records of a zip file, from PKWARE's APPNOTE.TXT. Lengths leave out names, extra fields and comments.
const (
	localSignature      = "PK\x03\x04"
	localBytes          = 30
	descriptorSignature = "PK\x07\x08"
	centralSignature    = "PK\x01\x02"
	centralBytes        = 46
	end64Signature      = "PK\x06\x06"
	end64Bytes          = 56
	locatorSignature    = "PK\x06\x07"
	locatorBytes        = 20
	endSignature        = "PK\x05\x06"
	endBytes            = 22

	zip64ExtraID = 1
	// inZip64 in a 32-bit field says that the value is in a zip64 record.
	inZip64 = math.MaxUint32

	flagEncrypted  = 1 << 0
	flagDescriptor = 1 << 3
	flagUTF8       = 1 << 11
)

// The compression methods that can be read.
const (
	Stored   = 0
	Deflated = 8
)

var le = binary.LittleEndian

// Entry is a member as the central directory describes it.
type Entry struct {
	Name, Comment    string
	flags, Method    uint16
	CRC              uint32
	Size, PackedSize int64
	Offset           int64 // of the local header
}

// Sniff reports whether a file starts as a zip archive does.
func Sniff(head []byte) bool {
	return bytes.HasPrefix(head, []byte(localSignature)) || bytes.HasPrefix(head, []byte(endSignature))
}

// FirstName gives the name of the member that a file starts with, or as much of it as head holds.
func FirstName(head []byte) string {
	if len(head) < localBytes || !bytes.HasPrefix(head, []byte(localSignature)) {
		return ""
	}
	return string(head[localBytes:min(len(head), localBytes+int(le.Uint16(head[26:])))])
}

// ChecksumError is the name of a member whose bytes do not have their CRC.
type ChecksumError string

func (name ChecksumError) Error() string {
	return fmt.Sprintf("member %q is damaged: its bytes do not have the CRC-32 that the archive records", string(name))
}
