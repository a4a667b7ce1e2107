package zip

import (
	"errors"
	"math"
	"strings"
)

const (
	versionPlain = 20
	versionZip64 = 45
	madeOnUnix   = 3 << 8
	regularFile  = 0o100644 << 16
	// firstDate is 1980-01-01, which NumPy gives every member too, so that equal tensors make equal files.
	firstDate = 1<<5 | 1
)

// wide reports whether the member's sizes need zip64. It goes by the size alone, as the local header
// is written first, and leaves room for deflate to make the data longer.
func (e *Entry) wide() bool { return e.Size+e.Size/64 >= inZip64 }

// appendCommon appends the fields that local and central records share, up to the length of the name.
func (e *Entry) appendCommon(b []byte, wide bool, crc uint32, packedSize, size int64) []byte {
	version := uint16(versionPlain)
	if wide {
		version, packedSize, size = versionZip64, inZip64, inZip64
	}
	b = append16(b, version, flagDescriptor|flagUTF8, e.Method, 0, firstDate)
	return append16(append32(b, crc, uint32(packedSize), uint32(size)), uint16(len(e.Name)))
}

// AppendLocal appends the record before the member's bytes. The CRC follows them, since a pipe cannot go back.
func (e *Entry) AppendLocal(b []byte) []byte {
	var size int64
	if e.Method == Stored {
		size = e.Size // stored bytes do not mark their own end, so a streaming reader needs this
	}
	var extra []byte
	if e.wide() {
		extra = append64(append16(nil, zip64ExtraID, 16), size, size)
	}
	b = append16(e.appendCommon(append(b, localSignature...), e.wide(), 0, size, size), uint16(len(extra)))
	return append(append(b, e.Name...), extra...)
}

// AppendDescriptor appends the record after the member's bytes.
func (e *Entry) AppendDescriptor(b []byte) []byte {
	b = append32(append(b, descriptorSignature...), e.CRC)
	if e.wide() {
		return append64(b, e.PackedSize, e.Size)
	}
	return append32(b, uint32(e.PackedSize), uint32(e.Size))
}

func (e *Entry) appendCentral(b []byte) []byte {
	var extra []byte
	offset := e.Offset
	if e.wide() || offset >= inZip64 {
		extra = append64(append16(nil, zip64ExtraID, 24), e.Size, e.PackedSize, e.Offset)
		offset = inZip64
	}
	b = append16(append(b, centralSignature...), madeOnUnix|versionZip64)
	b = e.appendCommon(b, extra != nil, e.CRC, e.PackedSize, e.Size)
	b = append32(append16(b, uint16(len(extra)), uint16(len(e.Comment)), 0, 0), regularFile, uint32(offset))
	return append(append(append(b, e.Name...), extra...), e.Comment...)
}

// CheckComment refuses a comment that an archive cannot have.
func CheckComment(comment string) error {
	if len(comment) > math.MaxUint16 || strings.Contains(comment, endSignature) {
		return errors.New("the zip comment is too long, or holds a zip signature")
	}
	return nil
}

// AppendDirectory appends all that follows the members, which end at offset.
func AppendDirectory(b []byte, members []*Entry, offset int64, comment string) []byte {
	start := len(b)
	for i := range members {
		b = members[i].appendCentral(b)
	}
	count, length := int64(len(members)), int64(len(b)-start)
	if count >= math.MaxUint16 || offset+length >= inZip64 {
		b = append16(append64(append(b, end64Signature...), end64Bytes-12), madeOnUnix|versionZip64, versionZip64)
		b = append64(append32(b, 0, 0), count, count, length, offset)
		b = append32(append64(append32(append(b, locatorSignature...), 0), offset+length), 1)
	}
	shortCount := uint16(min(count, math.MaxUint16))
	b = append16(append(b, endSignature...), 0, 0, shortCount, shortCount)
	b = append32(b, uint32(min(length, inZip64)), uint32(min(offset, inZip64)))
	return append(append16(b, uint16(len(comment))), comment...)
}

func append16(b []byte, fields ...uint16) []byte {
	for _, field := range fields {
		b = le.AppendUint16(b, field)
	}
	return b
}

func append32(b []byte, fields ...uint32) []byte {
	for _, field := range fields {
		b = le.AppendUint32(b, field)
	}
	return b
}

func append64(b []byte, fields ...int64) []byte {
	for _, field := range fields {
		b = le.AppendUint64(b, uint64(field))
	}
	return b
}
