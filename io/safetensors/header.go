package safetensors

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// headerCopies is the memory that parsing takes, as a multiple of the header's length: the header itself, the JSON
// decoder's growing buffer, and the strings copied from it.
const headerCopies = 5

// affordEntries fails if a header with that many tensors and metadata entries is over the limit, or the memory budget.
func affordEntries(header []byte, entries int64, options format.ReadOptions) error {
	if err := format.CheckCount(entries); err != nil {
		return err
	}
	return options.Afford(headerCopies*int64(len(header))+entries*format.TensorOverhead, headerName)
}

// parser walks the header by tokens, since a map would lose the order of the metadata and hide repeated names.
type parser struct {
	*json.Decoder
	header  []byte
	options format.ReadOptions
	entries int64
	file    format.File
}

// parseHeader gives tensors whose offsets count from the start of the data.
func parseHeader(header []byte, options format.ReadOptions) (*format.File, error) {
	if !utf8.Valid(header) {
		return nil, errors.New(headerName + " is not UTF-8")
	}
	p := parser{Decoder: json.NewDecoder(bytes.NewReader(header)), header: header, options: options}
	if err := p.object(false, p.member); err != nil {
		return nil, err
	}
	if len(bytes.TrimLeft(header[p.InputOffset():], " \t\r\n")) > 0 {
		return nil, p.damaged(errors.New("text follows the closing brace"))
	}
	return &p.file, nil
}

func (p *parser) damaged(cause error) error {
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		cause = errors.New("the JSON ends early")
	}
	return fmt.Errorf("%s is damaged near byte %d: %w", headerName, lengthBytes+p.InputOffset(), cause)
}

// object reads a JSON object, or null if nullable is set. For each key it calls value, which must consume the key's
// value.
func (p *parser) object(nullable bool, value func(key string) error) error {
	seen := map[string]bool{}
	for key, err := range format.JSONKeys(p.Decoder, nullable) {
		switch {
		case err != nil:
			return p.damaged(err)
		case seen[key]:
			return fmt.Errorf("%s repeats the name %q", headerName, key)
		}
		seen[key] = true
		if err := value(key); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) count() error {
	p.entries++
	return affordEntries(p.header, p.entries, p.options)
}

func (p *parser) member(name string) error {
	if name == metadataKey {
		return p.object(true, p.metadata)
	}
	var e entry
	if err := p.Decode(&e); err != nil {
		return p.damaged(fmt.Errorf("tensor %q: %w", name, format.ExplainJSON(err)))
	}
	t, err := e.tensor(name)
	if err != nil {
		return fmt.Errorf("tensor %q: %w", name, err)
	}
	p.file.Tensors = append(p.file.Tensors, t)
	return p.count()
}

func (p *parser) metadata(key string) error {
	token, err := p.Token()
	if err != nil {
		return p.damaged(err)
	}
	value, isText := token.(string)
	if !isText {
		return fmt.Errorf("metadata %q is not a string", key)
	}
	p.file.Metadata = append(p.file.Metadata, format.Pair{Key: key, Value: value})
	return p.count()
}

type entry struct {
	Dtype   string `json:"dtype"`
	Shape   counts `json:"shape"`
	Offsets counts `json:"data_offsets"`
}

func (e *entry) tensor(name string) (*format.Tensor, error) {
	if e.Shape == nil || len(e.Offsets) != 2 {
		return nil, errors.New("its entry needs a dtype, a shape and two data_offsets")
	}
	t := &format.Tensor{Name: name, Shape: tensor.Shape(e.Shape), Data: format.Data{Offset: e.Offsets[0]}}
	for _, known := range dtypes() {
		if known.name == e.Dtype {
			t.Type = known.Type
		}
	}
	if t.Type.IsZero() {
		return nil, fmt.Errorf("dtype %.40q is unknown", e.Dtype)
	}
	size, err := t.Shape.Bytes(t.Type)
	if err != nil {
		return nil, err
	}
	if e.Offsets[0] < 0 || e.Offsets[1] > tensor.MaxBytes || e.Offsets[1] < e.Offsets[0] || e.Offsets[1]-e.Offsets[0] != size {
		return nil, fmt.Errorf("%v of shape %v takes %d bytes, but its data_offsets are %v",
			t.Type, t.Shape, size, tensor.Shape(e.Offsets))
	}
	return t, nil
}

// counts is a list of integers whose length is checked before it is allocated.
type counts []int64

// UnmarshalJSON refuses null, which encoding/json would read as 0, and more items than a shape can have.
func (c *counts) UnmarshalJSON(text []byte) error {
	if bytes.Count(text, []byte(",")) >= tensor.MaxRank {
		return fmt.Errorf("the rank is past the limit of %d", tensor.MaxRank)
	}
	if bytes.Contains(text, []byte("null")) || json.Unmarshal(text, (*[]int64)(c)) != nil {
		return fmt.Errorf("%.40q is not a list of integers below 2^63", text)
	}
	return nil
}
