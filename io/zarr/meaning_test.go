package zarr

import (
	"cmp"
	"testing"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

// variable gives an int16 array of an xarray dataset.
func variable(t *testing.T, attributes string) files {
	return array3.edited(t, nodeFile, `"attributes":{}`, `"dimension_names":["x"],"attributes":`+attributes)
}

func TestAttributesStayTrue(t *testing.T) {
	values, scale := format.Changes{Values: true}, format.Changes{Values: true, Scale: true}
	for _, c := range []struct {
		attributes    string
		typ           tensor.Type
		changes       format.Changes
		want, refusal string // by default, the attributes are kept
	}{
		{attributes: `{"scale_factor":0.5,"valid_min":1,"units":"K"}`, typ: tensor.Int32},
		{attributes: `{"scale_factor":0.5}`, typ: tensor.Int16, changes: values, refusal: "its scale_factor"},
		{attributes: `{"add_offset":3}`, typ: tensor.Int16, changes: values, refusal: "its add_offset"},
		{attributes: `{"scale_factor":1.0,"add_offset":0}`, typ: tensor.Int16, changes: values},
		{attributes: `{"_Unsigned":"true","scale_factor":2}`, typ: tensor.Int32, refusal: "its _Unsigned"},
		{attributes: `{"_FillValue":-2}`, typ: tensor.Int8},
		{attributes: `{"_FillValue":-2}`, typ: tensor.Float32, want: `{"_FillValue":"AAAAAAAAAMA="}`},
		{attributes: `{"_FillValue":-2}`, typ: tensor.Uint8, refusal: "uint8 cannot hold"},
		{attributes: `{"_FillValue":1}`, typ: tensor.Bool, refusal: "other values would become"},
		{attributes: `{"_FillValue":-2}`, typ: tensor.Int16, changes: values, refusal: "its _FillValue"},
		{attributes: `{"missing_value":-2}`, typ: tensor.Float32, want: `{"missing_value":-2.0}`},
		{attributes: `{"missing_value":-9999}`, typ: tensor.Float16, refusal: "float16 cannot hold"},
		{attributes: `{"missing_value":[1,2]}`, typ: tensor.Int16, changes: values, refusal: "its missing_value"},
		{attributes: `{"valid_range":[0,9],"actual_range":[0,9],"units":"K"}`, typ: tensor.Int16, changes: values, want: `{"units":"K"}`},
		{attributes: `{"units":"K","long_name":"heat"}`, typ: tensor.Float32, changes: scale, want: `{"long_name":"heat"}`},
		{attributes: `{"dtype":"bool"}`, typ: tensor.Float32, want: `{}`},
		{attributes: `{"_ARRAY_DIMENSIONS":["x"]}`, typ: tensor.Int16, want: `{}`},
	} {
		t.Run(c.attributes, func(t *testing.T) {
			file, data := mustRead(t, variable(t, c.attributes))
			x := file.Tensors[0]
			x.Type, x.Changes = c.typ, c.changes
			data[x] = make([]byte, x.Bytes())
			written, err := tryWrite(t, Format, file, data, format.WriteOptions{Nameless: true})
			switch {
			case c.refusal != "":
				formattest.WantError(t, err, c.refusal)
			case err != nil:
				t.Fatal(err)
			default:
				wantMember(t, written, cmp.Or(c.want, c.attributes), nodeFile, "attributes")
			}
		})
	}
}

func wantMember(t *testing.T, f files, want, key string, path ...string) {
	t.Helper()
	if got := f.member(key, path...); got != want {
		t.Errorf("%v in %s is %s, want %s", path, key, got, want)
	}
}

func copied(t *testing.T, f files, to format.Format) files {
	file, data := mustRead(t, f)
	return mustWrite(t, to, file, data, format.WriteOptions{Nameless: true})
}

func TestTheMarkerIsTheFillValueInVersion2(t *testing.T) {
	wantMember(t, copied(t, variable(t, `{}`), Version2), "null", arrayFile, "fill_value")

	marked := copied(t, variable(t, `{"_FillValue":-2}`), Version2)
	wantMember(t, marked, "-2", arrayFile, "fill_value")
	wantMember(t, marked, "", attributesFile, "_FillValue")
	wantBytes(t, marked, make([]byte, 4))
	wantMember(t, copied(t, marked, Format), `{"_FillValue":-2}`, nodeFile, "attributes")
}

func TestASliceDropsTheActualRange(t *testing.T) {
	file, data := mustRead(t, variable(t, `{"valid_max":9,"actual_range":[0,9]}`))
	x := file.Tensors[0]
	x.Shape, data[x] = tensor.Shape{1}, make([]byte, 2)
	wantMember(t, mustWrite(t, Format, file, data, format.WriteOptions{Nameless: true}), `{"valid_max":9}`, nodeFile, "attributes")
}

func TestReferencesFollowNewNames(t *testing.T) {
	stored := files{
		nodeFile:        group3,
		"crs/zarr.json": array3[nodeFile],
		"old/zarr.json": array3[nodeFile],
		"tas/zarr.json": variable(t, `{"coordinates":"old unknown","grid_mapping":"crs: x"}`)[nodeFile],
	}
	file, data := mustRead(t, stored)
	file.Tensors[0].Name = "projection"
	file.Tensors = append(file.Tensors[:1], file.Tensors[2])
	written := mustWrite(t, Format, file, data, format.WriteOptions{})
	wantMember(t, written, `{"coordinates":"unknown","grid_mapping":"projection: x"}`, "tas/zarr.json", "attributes")
}

func TestAJoinNeedsOneMeaning(t *testing.T) {
	first, _ := mustRead(t, variable(t, `{}`))
	for key, value := range map[string]string{"units": `"K"`, "calendar": `"noleap"`, "scale_factor": "2", "_FillValue": "3", "missing_value": "4"} {
		next, _ := mustRead(t, variable(t, `{"`+key+`":`+value+`}`))
		_, _, err := first.Tensors[0].Native.(format.Joiner).JoinWith(next.Tensors[0].Native)
		formattest.WantError(t, err, key)
	}
}
