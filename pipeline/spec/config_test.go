package spec_test

import (
	"testing"

	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/pipeline/spec"
)

func configOfFlags(values ...string) (string, error) {
	var output pipeline.Output
	err := spec.Set(&output, "config", "--config", values)
	return string(output.Config), err
}

func TestConfigBecomesJSON(t *testing.T) {
	for typed, want := range map[string]string{
		`{}`:                           `{}`,
		`{z: 500, a: 1.0, m: 1e-5}`:    `{"z":500,"a":1.0,"m":1e-5}`,
		`{a: [.5, 1., +2, -010, 1_0]}`: `{"a":[0.5,1.0,2,-10,10]}`,
		`{a: [0x10, 18446744073709551617, 4.40.0, e5, ., 0xg, _1]}`: `{"a":[16,18446744073709551617,"4.40.0","e5",".","0xg","_1"]}`,
		`{a: True, b: null, c: ~, d: none}`:                         `{"a":true,"b":null,"c":null,"d":"none"}`,
		`{a: "500", b: 'no', c: !!str 1, d: "<s>\n", e: ""}`:        `{"a":"500","b":"no","c":"1","d":"<s>\n","e":""}`,
		`{id2label: &x {0: cat}, b: *x, c: []}`:                     `{"id2label":{"0":"cat"},"b":{"0":"cat"},"c":[]}`,
		`{"a":1,"b":{"c":null}}`:                                    `{"a":1,"b":{"c":null}}`,
	} {
		p := mustParse(t, "output: {path: out/, config: "+typed+"}", nil)
		equal(t, "file "+typed, string(p.Output.Config), want)
		got, err := configOfFlags(typed)
		equal(t, "error", err, nil)
		equal(t, "flag "+typed, got, want)
	}
}

func TestConfigIsNilUnlessGiven(t *testing.T) {
	equal(t, "config", mustParse(t, "output: out/", nil).Output.Config, nil)
}

func TestConfigTakesVariables(t *testing.T) {
	p := mustParse(t, `output: {config: {a: ${n}, b: "${n}", c: ${text}}}`, map[string]string{"n": "5", "text": `x", y: 1`})
	equal(t, "config", string(p.Output.Config), `{"a":5,"b":"5","c":"x\", y: 1"}`)
}

func TestConfigFlagsAddUp(t *testing.T) {
	got, err := configOfFlags("b: 1", "{a: 2}")
	equal(t, "error", err, nil)
	equal(t, "config", got, `{"b":1,"a":2}`)
	_, err = configOfFlags("a: 1", "a: 2")
	refused(t, err, `--config: the key "a" is repeated`)
}

func TestConfigRefusesSlips(t *testing.T) {
	for typed, want := range map[string]string{
		`config.json`:       "config takes a map of keys and values",
		`[1]`:               "config takes a map of keys and values",
		`{a:1}`:             `write a colon and a space after "a"`,
		`{a=1}`:             `write a colon and a space after "a"`,
		`{a: }`:             "give it one, or write null",
		`{a: {b: 1, b: 2}}`: `the key "b" is repeated`,
		`{a: no}`:           "write true or false",
		`{a: None}`:         "write null",
		`{a: .inf}`:         "JSON has no number .inf",
		`{a: !!float 1}`:    "leave out the tag",
		`{[a]: 1}`:          "a key is text, not a list",
		`{<<: {a: 1}}`:      "maps cannot be merged",
		`{"${k}": 1}`:       "a variable cannot name a key",
		`{a: &x [*x]}`:      "nested past the limit",
	} {
		_, err := parse("output: {config: "+typed+"}", nil)
		refused(t, err, want)
		_, err = configOfFlags(typed)
		refused(t, err, want)
	}
}
