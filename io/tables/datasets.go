package tables

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
)

// This file updates the annotation of Hugging Face datasets.

func (p *Plan) updatedDatasets(d Description) jsonText {
	root := d.root.with("fingerprint", nil) // or datasets would reuse results that it cached for the old data
	if d.columns == nil {
		return root
	}
	features := jsonText("{")
	for _, o := range p.Outputs {
		name, same := o.formerName()
		feature := d.columns[name]
		if !same {
			feature = parseJSON([]byte(o.datasetsFeature()))
		}
		if len(feature) > 0 {
			features = features.addMember(quoted(o.Field.Name), feature)
		}
	}
	return root.with("info", root.get("info").with("features", append(features, '}')))
}

// datasetsFeature describes a tensor column, or gives "" if datasets has no such type.
func (o *Output) datasetsFeature() string {
	t := o.Tensor
	name, _ := ExtensionOf(o.Field)
	if ArrowType(t.Type) == nil || name == tensorExtension || IsListView(o.Field.Type) {
		return ""
	}
	row := o.Row
	if name != "" {
		return fmt.Sprintf(`{"shape":%s,"dtype":%q,"_type":"Array%dD"}`, o.origin.arrayShape(row), t.Type, len(row))
	}
	var describe func(arrow.DataType) string
	describe = func(level arrow.DataType) string {
		// Sequence is the spelling that datasets reads both before and since version 4.
		switch list := level.(type) {
		case *arrow.FixedSizeListType:
			return fmt.Sprintf(`{"feature":%s,"length":%d,"_type":"Sequence"}`, describe(list.Elem()), list.Len())
		case *arrow.ListType:
			return fmt.Sprintf(`{"feature":%s,"_type":"Sequence"}`, describe(list.Elem()))
		case *arrow.LargeListType:
			return fmt.Sprintf(`{"feature":%s,"_type":"LargeList"}`, describe(list.Elem()))
		}
		return fmt.Sprintf(`{"dtype":%q,"_type":"Value"}`, t.Type)
	}
	return describe(o.Field.Type)
}
