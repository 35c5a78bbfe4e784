package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// settingValues has the values of config keys, each written as for the key's flag.
type settingValues map[string]values

// values is nil for a JSON null.
type values []string

const maxValues = 1000

// UnmarshalJSON takes a string, a number, a boolean or a list of them.
func (v *values) UnmarshalJSON(data []byte) error {
	var items []json.RawMessage
	if string(data) == "null" {
		return nil
	}
	if json.Unmarshal(data, &items) != nil {
		items = []json.RawMessage{data}
	} else if len(items) > maxValues {
		return fmt.Errorf("a setting may have %d values", maxValues)
	}
	*v = values{}
	for _, item := range items {
		text := string(item)
		switch item[0] {
		case '{', '[', 'n':
			return errors.New("a setting is a string, a number, a boolean or a list of them, " +
				`under a dotted key such as "network.allow"`)
		case '"':
			_ = json.Unmarshal(item, &text)
		}
		*v = append(*v, text)
	}
	return nil
}

// layer returns the settings as a policy layer. Its network.allow replaces the earlier list, so it can shorten it.
func (s settingValues) layer(c *config.Config, origin string) (*policy.Layer, error) {
	var list []config.Setting
	for _, key := range slices.Sorted(maps.Keys(s)) {
		if err := policy.CheckKey(key); err != nil {
			return nil, err
		}
		if key == policy.Tools.String() {
			return nil, errors.New("tools is a key of MCP servers alone")
		}
		if len(s[key]) == 0 && key != policy.Allow.String() {
			return nil, fmt.Errorf("%s has no value, which would change nothing; leave it out", key)
		}
		list = append(list, config.Setting{Key: key, Values: s[key], Origin: origin})
	}
	layer, err := c.Layer(list)
	if _, found := s[policy.Allow.String()]; found && err == nil {
		layer.Replace(policy.Allow)
	}
	return layer, err
}
