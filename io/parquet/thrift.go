package parquet

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	pq "github.com/parquet-go/parquet-go/format"
)

var compact = new(thrift.CompactProtocol)

// These types are parts of parquet.thrift. parquet-go's own take a count of nulls that is missing for 0.

type groupMetadata struct {
	Chunks []chunkEntry `thrift:"1,required"`
	Bytes  int64        `thrift:"2,required"`
	Rows   int64        `thrift:"3,required"`
	Start  int64        `thrift:"5,optional"`
	Stored int64        `thrift:"6,optional"`
}

type chunkEntry struct {
	FilePath          string        `thrift:"1,optional"`
	FileOffset        int64         `thrift:"2,required"` // the specification has retired it, and asks for 0
	Metadata          chunkMetadata `thrift:"3,optional"`
	OffsetIndexStart  int64         `thrift:"4,optional"`
	OffsetIndexLength int32         `thrift:"5,optional"`
	ColumnIndexStart  int64         `thrift:"6,optional"`
	ColumnIndexLength int32         `thrift:"7,optional"`
}

type chunkMetadata struct {
	Type              pq.Type             `thrift:"1,required"`
	Encodings         []pq.Encoding       `thrift:"2,required"`
	Path              []string            `thrift:"3,required"`
	Codec             pq.CompressionCodec `thrift:"4,required"`
	Entries           int64               `thrift:"5,required"`
	Bytes             int64               `thrift:"6,required"`
	Stored            int64               `thrift:"7,required"`
	DataStart         int64               `thrift:"9,required"`
	DictionaryStart   int64               `thrift:"11,optional"`
	Statistics        statistics          `thrift:"12,optional"`
	BloomFilterStart  int64               `thrift:"14,optional"`
	BloomFilterLength int32               `thrift:"15,optional"`
}

type statistics struct {
	Nulls thrift.Null[int64] `thrift:"3,optional"`
	Max   []byte             `thrift:"5,optional"`
	Min   []byte             `thrift:"6,optional"`
}

type fileMetadata struct {
	Version   int32              `thrift:"1,required"`
	Schema    []pq.SchemaElement `thrift:"2,required"`
	Rows      int64              `thrift:"3,required"`
	Groups    []encodedGroup     `thrift:"4,required"`
	Pairs     []pq.KeyValue      `thrift:"5,optional"`
	CreatedBy string             `thrift:"6,optional"`
	Orders    []pq.ColumnOrder   `thrift:"7,optional"`
}

// The ids of the fields of a file's metadata, for reading them one at a time.
const schemaID, groupsID, pairsID, ordersID, encryptionID = 2, 4, 5, 7, 8

// decode decodes the value that data starts with. Its strings point into data. A walker must have passed over it.
func decode[T any](data []byte, value *T) error {
	return thrift.NewDecoder(compact.NewReaderFromBytes(data)).Decode(value)
}

// walker passes over Thrift values, to find where they end and how much memory they would take.
// It also protects the decoder, which follows nested values without a limit.
type walker struct {
	thrift.Reader
	items int64 // counts the items of all the lists so far
}

func newWalker(data []byte) *walker { return &walker{Reader: compact.NewReaderFromBytes(data)} }

var errTooDeep = fmt.Errorf("its values nest past the limit of %d levels", maxDepth)

// eachField visits the fields of a struct. The visitor must read or skip each one.
func (w *walker) eachField(visit func(id int16, kind thrift.Type) error) error {
	for id := int16(0); ; {
		field, err := w.ReadField()
		if err != nil || field.Type == thrift.STOP {
			return err
		}
		if field.Delta {
			field.ID += id
		}
		id = field.ID
		if field.Type == thrift.TRUE || field.Type == thrift.FALSE {
			continue // its value is its type
		}
		if err := visit(id, field.Type); err != nil {
			return err
		}
	}
}

// skip passes over one value.
func (w *walker) skip(kind thrift.Type, depth int) (err error) {
	if depth > maxDepth {
		return errTooDeep
	}
	switch kind {
	case thrift.TRUE, thrift.FALSE, thrift.I8:
		_, err = w.ReadInt8()
	case thrift.I16, thrift.I32, thrift.I64:
		_, err = w.ReadInt64()
	case thrift.DOUBLE:
		_, err = w.ReadFloat64()
	case thrift.BINARY:
		_, err = w.ReadBytes()
	case thrift.LIST, thrift.SET:
		var list thrift.List
		list, err = w.ReadList()
		w.items += int64(list.Size)
		for i := int32(0); i < list.Size && err == nil; i++ {
			err = w.skip(list.Type, depth+1)
		}
	case thrift.STRUCT:
		err = w.eachField(func(_ int16, kind thrift.Type) error { return w.skip(kind, depth+1) })
	default:
		err = errors.New("a value has a type that Parquet does not use")
	}
	return err
}

// encodedGroup is a groupMetadata that is already encoded. It implements thrift.Value, for encoding only.
type encodedGroup []byte

func (encodedGroup) Type() thrift.Type { return thrift.STRUCT }

func (encodedGroup) EncodeFunc(thrift.EncodeFuncCache) thrift.EncodeFunc {
	return func(w thrift.Writer, group reflect.Value, _ thrift.Flags) error {
		_, err := w.Writer().Write(group.Bytes())
		return err
	}
}

func (encodedGroup) DecodeFunc(thrift.DecodeFuncCache) thrift.DecodeFunc { return nil }
func (encodedGroup) NullFunc() thrift.NullFunc                           { return nil }

var _ thrift.Value = encodedGroup{}
