package safetensors

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
	"github.com/tproc/tproc/tensor"
)

type stored struct {
	quantrecord.Named
	dtype int // index into dtypes
}

func plan(file *format.File, options format.WriteOptions) (*format.Layout, error) {
	if err := options.Uncompressed("safetensors"); err != nil {
		return nil, err
	}
	tensors, err := storageOrder(file.Tensors)
	if err != nil {
		return nil, err
	}
	metadata, err := metadataOf(file)
	if err != nil {
		return nil, err
	}
	header := encodeHeader(metadata, tensors)
	if length := len(header) - lengthBytes; length > maxHeaderBytes {
		return nil, fmt.Errorf("%s would take %d bytes, past the limit of 100 MB; split the output", headerName, length)
	}
	var pieces format.Pieces
	pieces.Add(header)
	for _, t := range tensors {
		pieces.AddTensor(t.Tensor)
		if pieces.Size() > tensor.MaxBytes {
			return nil, format.ErrFileTooLarge
		}
	}
	return pieces.Layout(), nil
}

func storageOrder(tensors []*format.Tensor) ([]stored, error) {
	named, err := quantrecord.Flatten(tensors)
	if err != nil {
		return nil, err
	}
	known := dtypes()
	list := make([]stored, len(named))
	for i, t := range named {
		if t.Name == metadataKey || !utf8.ValidString(t.Name) {
			return nil, fmt.Errorf("safetensors cannot have a tensor named %q; rename it", t.Name)
		}
		list[i] = stored{t, slices.IndexFunc(known[:], func(d dtype) bool { return d.Type == t.Tensor.Type })}
		if list[i].dtype < 0 {
			return nil, fmt.Errorf("tensor %q: safetensors has no type for %v; %s", t.Name, t.Tensor.Type, remedy(t.Tensor.Type))
		}
	}
	slices.SortFunc(list, func(a, b stored) int {
		return cmp.Or(cmp.Compare(a.dtype, b.dtype), strings.Compare(a.Name, b.Name))
	})
	return list, format.CheckCount(int64(len(list)))
}

func remedy(t tensor.Type) string {
	if t == tensor.Opaque("|V1", 1) {
		return "say which float8 it is with the input's dtype"
	}
	if t.BlockValues() > 1 {
		return "add the dequantize stage, or keep the input's format"
	}
	return "keep the input's format, or leave the tensor out"
}

// metadataOf gives the file's metadata, followed by the record of its quantized tensors.
func metadataOf(file *format.File) ([]format.Pair, error) {
	var pairs []format.Pair
	seen := map[string]bool{}
	for _, pair := range file.Metadata {
		if seen[pair.Key] || !utf8.ValidString(pair.Key) || !utf8.ValidString(pair.Value) {
			return nil, fmt.Errorf("safetensors cannot hold metadata %q, which is repeated or is not UTF-8", pair.Key)
		}
		seen[pair.Key] = true
		if pair.Key != quantrecord.Key {
			pairs = append(pairs, pair)
		}
	}
	records := map[string]quantrecord.Record{}
	for _, t := range file.Tensors {
		if t.Quant != nil {
			records[t.Name] = quantrecord.Of(t.Quant)
		}
	}
	if len(records) == 0 {
		return pairs, nil
	}
	text, err := json.Marshal(records)
	return append(pairs, format.Pair{Key: quantrecord.Key, Value: string(text)}), err
}

// encodeHeader returns all the bytes before the data: the length, the JSON and its padding.
func encodeHeader(metadata []format.Pair, tensors []stored) []byte {
	text := append(make([]byte, lengthBytes, 128*(1+len(tensors))), '{')
	if len(metadata) > 0 {
		text = append(appendKey(text, metadataKey), '{')
		for _, pair := range metadata {
			text = appendString(appendKey(text, pair.Key), pair.Value)
		}
		text = append(text, '}')
	}
	known := dtypes()
	offset := int64(0)
	for _, t := range tensors {
		text = append(appendKey(text, t.Name), '{')
		text = appendString(appendKey(text, "dtype"), known[t.dtype].name)
		text = appendCounts(appendKey(text, "shape"), t.Tensor.Shape...)
		text = append(appendCounts(appendKey(text, "data_offsets"), offset, offset+t.Tensor.Bytes()), '}')
		offset += t.Tensor.Bytes()
	}
	for text = append(text, '}'); len(text)%8 != 0; {
		text = append(text, ' ')
	}
	binary.LittleEndian.PutUint64(text, uint64(len(text)-lengthBytes))
	return text
}

func appendKey(text []byte, key string) []byte {
	if text[len(text)-1] != '{' {
		text = append(text, ',')
	}
	return append(appendString(text, key), ':')
}

func appendCounts(text []byte, counts ...int64) []byte {
	text = append(text, '[')
	for i, count := range counts {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, count, 10)
	}
	return append(text, ']')
}

// appendString escapes only what JSON requires, as the official writer does and encoding/json cannot.
func appendString(text []byte, s string) []byte {
	const special, letters = "\"\\\b\f\n\r\t", `"\bfnrt`
	text = append(text, '"')
	for _, c := range []byte(s) {
		if c >= ' ' && c != '"' && c != '\\' {
			text = append(text, c)
		} else if i := strings.IndexByte(special, c); i >= 0 {
			text = append(text, '\\', letters[i])
		} else {
			text = fmt.Appendf(text, `\u%04x`, c)
		}
	}
	return append(text, '"')
}
