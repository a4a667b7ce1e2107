package arrow

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// annotations is what datasets and pandas say of the columns, in the schema's metadata.
type annotations struct {
	// classes has the class names of each column that holds labels, as JSON.
	classes map[string]string
	indexes map[string]bool // the columns of a pandas index
	ranged  *rangeIndex
}

// rangeIndex is a pandas index of evenly spaced integers, which pandas describes and does not store.
// With a name, it is what set_index has made of a column of ids.
type rangeIndex struct {
	Name        string
	Start, Step int64
}

// unnamedIndex starts the name under which pandas stores an index that has none.
const unnamedIndex = "__index_level_"

func readAnnotations(metadata arrow.Metadata) annotations {
	a := annotations{classes: map[string]string{}, indexes: map[string]bool{}}
	text, _ := metadata.GetValue(datasetsKey)
	described, _ := decode[struct{ Info struct{ Features object } }](json.RawMessage(text))
	for name, feature := range described.Info.Features {
		if names := classNames(feature); names != "" {
			a.classes[name] = names
		}
	}
	text, _ = metadata.GetValue(pandasKey)
	frame, _ := decode[struct {
		Indexes []json.RawMessage `json:"index_columns"`
	}](json.RawMessage(text))
	for _, index := range frame.Indexes {
		if name, isColumn := decode[string](index); isColumn {
			a.indexes[name] = true
		} else if ranged, ok := decode[rangeIndex](index); ok && ranged.Name != "" {
			a.ranged = &ranged
		}
	}
	return a
}

// classNames gives the names of every ClassLabel in a feature, at any depth.
func classNames(feature json.RawMessage) string {
	if !bytes.Contains(feature, []byte(`"ClassLabel"`)) {
		return ""
	}
	var found []string
	var last []string // the list that was read last
	tokens := json.NewDecoder(bytes.NewReader(feature))
	for {
		token, err := tokens.Token()
		if err != nil {
			return strings.Join(found, " ")
		}
		if token == "names" && tokens.Decode(&last) == nil {
			found = append(found, string(marshal(last)))
		}
	}
}

// ReadAt gives the index's values as int64s.
func (r *rangeIndex) ReadAt(p []byte, offset int64) (int, error) {
	var word [8]byte
	for done := 0; done < len(p); {
		at := offset + int64(done)
		binary.LittleEndian.PutUint64(word[:], uint64(r.Start+at/8*r.Step))
		done += copy(p[done:], word[at%8:])
	}
	return len(p), nil
}

// tensor makes a column of the index.
func (r *rangeIndex) tensor(rows int64, namedOnly bool) *format.Tensor {
	native := blankColumn(math.MaxInt, false)
	native.levels[0].Name, native.levels[0].Type, native.element = r.Name, arrow.PrimitiveTypes.Int64, tensor.Int64
	return &format.Tensor{
		Name: r.Name, Type: tensor.Int64, Shape: tensor.Shape{rows}, Native: native, Data: format.Data{Source: r},
		Column: &format.Column{Name: r.Name, Type: "int64", NamedOnly: namedOnly},
	}
}
