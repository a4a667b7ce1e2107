package spec

import (
	"bytes"
	"encoding/json"
	"math/big"
	"regexp"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"
)

const wantedConfig = "a map of keys and values, such as {vocab_size: 500}"

// config turns a YAML map into a JSON object, with its keys in the order typed.
func (d *decoder) config(node *yaml.Node, target *json.RawMessage, key string) error {
	if node.Kind != yaml.MappingNode {
		return d.mismatch(node, key, wantedConfig)
	}
	var text bytes.Buffer
	if err := d.jsonObject(&text, node); err != nil {
		return err
	}
	*target = text.Bytes()
	return nil
}

// configFlags joins the maps of a repeated flag into one. Their braces may be left out.
func (d *decoder) configFlags(key string, values []string) (*yaml.Node, error) {
	all := &yaml.Node{Kind: yaml.MappingNode}
	for _, text := range values {
		text = strings.TrimSpace(text)
		if !strings.HasPrefix(text, "{") {
			if !strings.Contains(text, ": ") {
				return nil, d.mismatch(textNode(text), key, wantedConfig)
			}
			text = "{" + text + "}"
		}
		node, err := d.parseFlag(text)
		if err != nil {
			return nil, err
		}
		all.Content = append(all.Content, node.Content...)
	}
	return all, nil
}

func (d *decoder) jsonValue(out *bytes.Buffer, node *yaml.Node) error {
	node = resolve(node)
	switch node.Kind {
	case yaml.MappingNode:
		return d.jsonObject(out, node)
	case yaml.SequenceNode:
		return d.jsonArray(out, node)
	}
	text, err := d.jsonScalar(node)
	out.WriteString(text)
	return err
}

func (d *decoder) jsonArray(out *bytes.Buffer, node *yaml.Node) error {
	out.WriteByte('[')
	for i, item := range node.Content {
		if i > 0 {
			out.WriteByte(',')
		}
		if err := d.jsonValue(out, item); err != nil {
			return err
		}
	}
	out.WriteByte(']')
	return nil
}

func (d *decoder) jsonObject(out *bytes.Buffer, node *yaml.Node) error {
	seen := map[string]bool{}
	out.WriteByte('{')
	for i := 0; i < len(node.Content); i += 2 {
		key, value := resolve(node.Content[i]), node.Content[i+1]
		if err := d.checkEntry(key, value); err != nil {
			return err
		}
		if seen[key.Value] {
			return d.errorf(key, "the key %s is repeated; keep one", describe(key))
		}
		seen[key.Value] = true
		if i > 0 {
			out.WriteByte(',')
		}
		out.WriteString(jsonString(key.Value) + ":")
		if err := d.jsonValue(out, value); err != nil {
			return err
		}
	}
	out.WriteByte('}')
	return nil
}

// checkEntry refuses the slips that YAML would accept. It reads {a:1} as the key "a:1" with the value null, for one.
func (d *decoder) checkEntry(key, value *yaml.Node) error {
	isBlank := isNull(value) && value.Value == ""
	end := strings.IndexAny(key.Value, ":=")
	switch {
	case key.Kind != yaml.ScalarNode:
		return d.errorf(key, "a key is text, not %s", describe(key))
	case key.Value == "<<" && key.Style == 0:
		return d.errorf(key, "maps cannot be merged, so write the keys out")
	case d.hasVariable(key) || referencesIn(key.Value) != nil:
		return d.errorf(key, "a variable cannot name a key")
	case isBlank && end > 0:
		return d.errorf(key, "%s has no value; write a colon and a space after %s", describe(key), quote(key.Value[:end]))
	case isBlank:
		return d.errorf(key, "%s has no value; give it one, or write null", describe(key))
	}
	return nil
}

// jsonScalar goes by the text, and not by the type that YAML inferred, since a variable may have been filled in since.
func (d *decoder) jsonScalar(node *yaml.Node) (string, error) {
	text := node.Value
	switch isTagged := node.Style&yaml.TaggedStyle != 0; {
	case isTagged && node.Tag != "!!str":
		return "", d.errorf(node, "leave out the tag %s; write a float as 1.0, and put quotes around text", quote(node.Tag))
	case node.Style != 0:
		return jsonString(text), nil
	}
	if number, ok := jsonNumber(text); ok {
		return number, nil
	}
	switch word := strings.ToLower(text); word {
	case "true", "false", "null":
		return word, nil
	case "~":
		return "null", nil
	case "yes", "no", "on", "off":
		return "", d.errorf(node, "%s could be a boolean or text; write true or false, or put quotes around it", text)
	case ".inf", "+.inf", "-.inf", ".nan", "infinity", "-infinity", "nan":
		return "", d.errorf(node, "JSON has no number %s; give a finite one, or put quotes around text", text)
	}
	if text == "None" {
		return "", d.errorf(node, "None could be null or text; write null, or put quotes around it")
	}
	return jsonString(text), nil
}

// decimal matches a number of YAML. Its groups are the sign, the whole part, the fraction and the exponent.
var decimal = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:\+|(-))?([0-9][0-9_]*)?(\.[0-9_]*)?([eE][-+]?[0-9]+)?$`)
})

// jsonNumber respells a number as JSON demands. It keeps the digits, so that 1.0 stays a float and no integer is rounded.
func jsonNumber(text string) (string, bool) {
	if strings.HasPrefix(text, "0x") || strings.HasPrefix(text, "0o") {
		integer, ok := new(big.Int).SetString(text, 0)
		return integer.String(), ok
	}
	if !decimal().MatchString(text) {
		return "", false
	}
	parts := decimal().FindStringSubmatch(strings.ReplaceAll(text, "_", ""))
	sign, whole, fraction, exponent := parts[1], parts[2], parts[3], parts[4]
	if whole == "" && len(fraction) <= len(".") {
		return "", false
	}
	whole = strings.TrimLeft(whole, "0")
	if whole == "" {
		whole = "0"
	}
	if fraction == "." {
		fraction = ".0"
	}
	return sign + whole + fraction + exponent, true
}

// jsonString leaves < and > as they are, since tokens such as <s> are common in a config.
func jsonString(text string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return strings.TrimSuffix(quoted.String(), "\n")
}
