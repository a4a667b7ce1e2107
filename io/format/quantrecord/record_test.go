package quantrecord_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/io/format/quantrecord"
	"github.com/tproc/tproc/tensor"
)

const version1 = `{"version":1,"code":"uint4","packed":true,"shape":[2,3],"block":[1,2],"zero_point":true}`

func TestVersion1(t *testing.T) {
	file, _ := formattest.Quantized()
	codes := file.Tensors[0]
	want := codes.Quant
	if text, err := json.Marshal(quantrecord.Of(want)); string(text) != version1 {
		t.Errorf("wrote %s, %v", text, err)
	}
	var record quantrecord.Record
	if err := json.Unmarshal([]byte(version1), &record); err != nil {
		t.Fatal(err)
	}
	codes.Quant = nil
	if err := record.Apply(codes, want.Scale, want.ZeroPoint); err != nil || !reflect.DeepEqual(codes.Quant, want) {
		t.Errorf("read %+v, %v", codes.Quant, err)
	}
	formattest.WantError(t, record.Apply(codes, want.Scale, nil), "zero points that are not there")
	formattest.WantError(t, record.Apply(codes, want.ZeroPoint, want.ZeroPoint), "scales of float32 [2, 2], not uint8 [2, 2]")
}

func TestBadRecords(t *testing.T) {
	for _, c := range [][3]string{
		{`1,"code":"uint4"`, `2,"code":"fp6"`, "version 2"},
		{"uint4", "float32", "not a type of codes"},
		{"uint4", "int8", "cannot be packed"},
		{"[1,2]", "[2]", "rank 1"},
		{"[1,2]", "[1,9223372036854775807]", "does not divide up"},
		{"[2,3]", "[2,-3]", "negative"},
		{"[2,3]", "[" + strings.Repeat("1,", 1<<16) + "1]", "limit of 64 KiB"},
	} {
		formattest.WantError(t, json.Unmarshal([]byte(strings.Replace(version1, c[0], c[1], 1)), new(quantrecord.Record)), c[2])
	}
}

func TestRestoreRefusesCodesThatAreAParameter(t *testing.T) {
	tensors := []*format.Tensor{
		{Name: "a", Type: tensor.Int8}, {Name: "a_scale", Type: tensor.Float32},
		{Name: "a_zero_point", Type: tensor.Int8}, {Name: "a_zero_point_scale", Type: tensor.Float32},
	}
	records := map[string]quantrecord.Record{"a": {Code: tensor.Int8, HasZeroPoint: true}, "a_zero_point": {Code: tensor.Int8}}
	_, err := quantrecord.Restore(tensors, records, format.ReadOptions{}.Takes)
	formattest.WantError(t, err, "both as codes and as a parameter")
}

func FuzzRecord(f *testing.F) {
	f.Add(version1)
	f.Add(`{"version":1,"code":"fp8","shape":[0],"block":[0]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var record quantrecord.Record
		if json.Unmarshal([]byte(text), &record) != nil {
			return
		}
		storedType, storedShape := record.Stored()
		grid := record.Shape.Grid(record.Block)
		err := record.Apply(&format.Tensor{Type: storedType, Shape: storedShape},
			&format.Tensor{Type: tensor.Float32, Shape: grid}, &format.Tensor{Type: record.Code.Container(), Shape: grid})
		if err != nil {
			t.Errorf("the record refuses what it describes: %v", err)
		}
	})
}
