package hf

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/io/format"
)

// CheckTokenizer refuses a new tokenizer that has tokens for which the model of a config has no embeddings.
// It allows those that the old one had too, since some models come so.
func CheckTokenizer(config *Config, old, replacement Files) error {
	keys, path := config.textKeys()
	size := pyjson.Get[int64](keys, "vocab_size")
	if size == 0 {
		return nil
	}
	if count := countTokens(replacement); count > size && count > countTokens(old) {
		return fmt.Errorf("the adapter's tokenizer has %d tokens, and the model's %svocab_size would be %d; "+
			"save the adapter with save_embedding_layers=True if it was trained with more, or give lora the option tokenizer: false",
			count, path, size)
	}
	return nil
}

// tokenCounter finds the highest id in the JSON files of a tokenizer. They can be large, so it holds one token at a time.
type tokenCounter struct {
	*json.Decoder
	count int64
}

// countTokens gives one more than the highest id. The files are only copied, so of one in another form it counts what it can.
func countTokens(tokenizer Files) int64 {
	c := &tokenCounter{}
	for name, read := range map[string]func() error{
		tokenizerName: c.readTokenizer, tokenizerConfigName: c.readConfig, addedTokensName: c.readVocabulary, "vocab.json": c.readVocabulary,
	} {
		c.Decoder = json.NewDecoder(tokenizer.reader(name))
		_ = read()
	}
	return c.count
}

func (c *tokenCounter) see(id int64) { c.count = max(c.count, id+1) }

// readTokenizer reads tokenizer.json up to the end of its vocabulary. The merges that follow are most of the file.
func (c *tokenCounter) readTokenizer() error {
	readModel := func() error {
		return c.readObject(map[string]func() error{"vocab": func() error { return cmp.Or(c.readVocabulary(), io.EOF) }})
	}
	return c.readObject(map[string]func() error{"added_tokens": c.readAddedTokens, "model": readModel})
}

func (c *tokenCounter) readAddedTokens() error {
	var added []struct{ ID int64 }
	err := c.Decode(&added)
	for _, token := range added {
		c.see(token.ID)
	}
	return err
}

func (c *tokenCounter) readConfig() error {
	readAdded := func() error {
		var added map[int64]struct{}
		err := c.Decode(&added)
		for id := range added {
			c.see(id)
		}
		return err
	}
	return c.readObject(map[string]func() error{"added_tokens_decoder": readAdded})
}

// readVocabulary reads an object that has the id of each token, or a list of the tokens in the order of their ids.
func (c *tokenCounter) readVocabulary() error {
	start, err := c.Token()
	for position := int64(0); err == nil && c.More(); position++ {
		id := position
		if start == json.Delim('[') {
			err = c.skip()
		} else if _, err = c.Token(); err == nil {
			err = c.Decode(&id)
		}
		c.see(id)
	}
	return err
}

// readObject has a function read the value of each key that has one, and skips the other values.
func (c *tokenCounter) readObject(readers map[string]func() error) error {
	for key, err := range format.JSONKeys(c.Decoder, false) {
		if err != nil {
			return err
		}
		read := readers[key]
		if read == nil {
			read = c.skip
		}
		if err := read(); err != nil {
			return err
		}
	}
	return nil
}

func (c *tokenCounter) skip() error { return c.Decode(new(json.RawMessage)) }
