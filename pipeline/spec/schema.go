package spec

import (
	"encoding/json"
	"reflect"

	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// schema is the subset of JSON Schema that pipeline files need.
type schema struct {
	Dialect       string             `json:"$schema,omitempty"`
	Ref           string             `json:"$ref,omitempty"`
	Title         string             `json:"title,omitempty"`
	Description   string             `json:"description,omitempty"`
	Type          string             `json:"type,omitempty"`
	Enum          []string           `json:"enum,omitempty"`
	Pattern       string             `json:"pattern,omitempty"`
	Items         *schema            `json:"items,omitempty"`
	Properties    map[string]*schema `json:"properties,omitempty"`
	Additional    *bool              `json:"additionalProperties,omitempty"`
	MinProperties int                `json:"minProperties,omitempty"`
	MaxProperties int                `json:"maxProperties,omitempty"`
	AnyOf         []*schema          `json:"anyOf,omitempty"`
	Definitions   map[string]*schema `json:"$defs,omitempty"`
}

// Schema describes the pipeline file as JSON Schema, for editors. It lists names in lower case only.
func Schema() ([]byte, error) {
	var typeNames []string
	for _, typ := range tensor.Types() {
		typeNames = append(typeNames, typ.Names()...)
	}
	root := objectSchema(optionsOf(reflect.TypeFor[document]()))
	root.Dialect = "https://json-schema.org/draft/2020-12/schema"
	root.Title = "tproc pipeline"
	root.Definitions = map[string]*schema{
		"variable":  {Type: "string", Pattern: `\$\{[^}]+\}`},
		"type":      orVariable(&schema{Enum: typeNames}),
		"integer":   orVariable(&schema{Type: "integer"}),
		"integers":  anyOf(ref("integer"), listOf(ref("integer")), textLike(`^[\[(]?[-+0-9_, ]*[\])]?$`)),
		"names":     anyOf(&schema{Type: "string"}, listOf(&schema{Type: "string"})),
		"number":    orVariable(&schema{Type: "number"}, textLike(`^[-+]?(inf|[0-9._]+([eE][-+]?[0-9]+)?)$`)),
		"numbers":   anyOf(ref("number"), listOf(ref("numbers"))),
		"parameter": anyOf(ref("numbers"), textLike(`\.npy$|\.zarr(/|$)`)),
		"size":      orVariable(&schema{Type: "integer"}, textLike(`^[0-9._]+ ?([kKmMgGtTpP][iI]?)?[bB]?$`)),
		"stage":     stageSchema(),
	}
	text, err := json.MarshalIndent(root, "", "  ")
	return append(text, '\n'), err
}

func stageSchema() *schema {
	entry := objectSchema(nil)
	entry.MinProperties, entry.MaxProperties = 1, 1
	for _, kind := range stages.Kinds() {
		stage := kind.New()
		options := objectSchema(StageOptions(stage))
		forms := anyOf(options, &schema{Type: "null"})
		for _, option := range shortOptions(stage) {
			forms.AnyOf = append(forms.AnyOf, options.Properties[option.Key])
		}
		forms.Description = kind.Summary
		entry.Properties[stage.Name()] = forms
	}
	return anyOf(entry, &schema{Enum: StageNames()})
}

func objectSchema(options []Option) *schema {
	object := &schema{Type: "object", Properties: map[string]*schema{}, Additional: new(false)}
	for _, option := range options {
		property := valueSchema(option.typ)
		if option.typ == reflect.TypeFor[pipeline.Format]() {
			property = orVariable(&schema{Enum: option.Choices}) // an input has fewer than an output
		}
		if option.isIndex {
			property = anyOf(&schema{Type: "string"}, &schema{Type: "integer"}, &schema{Type: "array"})
		}
		property.Description = option.Help
		object.Properties[option.Key] = property
	}
	return object
}

func valueSchema(typ reflect.Type) *schema {
	if typ.Kind() == reflect.Pointer {
		typ = typ.Elem()
	}
	switch zero := reflect.Zero(typ).Interface().(type) {
	case pipeline.Input, pipeline.Output:
		options := optionsOf(typ)
		return anyOf(valueSchema(options[0].typ), objectSchema(options))
	case []stages.Stage:
		return anyOf(listOf(ref("stage")), &schema{Type: "null"})
	case tensor.Type:
		return ref("type")
	case stages.Parameter:
		return ref("parameter")
	case stages.Indices:
		return anyOf(&schema{Type: "string"}, listOf(ref("integer")), listOf(orVariable(&schema{Type: "boolean"})))
	case stages.Number, float64:
		return ref("number")
	case []float64:
		return anyOf(ref("number"), listOf(ref("number")), textLike(`^[\[(]?[-+0-9._eE, ]*[\])]?$`))
	case size:
		return ref("size")
	case pipeline.Shards:
		return anyOf(ref("integers"), &schema{Enum: []string{"none"}})
	case pipeline.Split:
		return anyOf(ref("size"), textLike(`^[0-9_]+ ?rows$`), textLike(`%`), listOf(orVariable(textLike(`^[0-9.]+ ?%$`))))
	case chooser:
		return orVariable(&schema{Enum: zero.Choices()})
	case json.RawMessage:
		return &schema{Type: "object"}
	case []string:
		return ref("names")
	}
	switch typ.Kind() {
	case reflect.Slice:
		return ref("integers")
	case reflect.Int, reflect.Int64:
		return ref("integer")
	case reflect.Bool:
		return orVariable(&schema{Type: "boolean"})
	default:
		return &schema{Type: "string"}
	}
}

func ref(name string) *schema             { return &schema{Ref: "#/$defs/" + name} }
func listOf(item *schema) *schema         { return &schema{Type: "array", Items: item} }
func textLike(pattern string) *schema     { return &schema{Type: "string", Pattern: pattern} }
func anyOf(forms ...*schema) *schema      { return &schema{AnyOf: forms} }
func orVariable(forms ...*schema) *schema { return anyOf(append(forms, ref("variable"))...) }
