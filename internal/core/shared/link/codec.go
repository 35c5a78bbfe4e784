package link

import (
	"encoding/binary"
	"errors"
)

// codec walks a message's fields in one order, to write them or to read them.
// JSON would mangle arguments that are not UTF-8, and reflection is slow on first use.
type codec struct {
	data    []byte
	reading bool
	broken  bool
}

func (m *Message) code(c *codec) {
	small(c, &m.Kind)
	c.numbers(&m.ID, &m.Number, &m.Signal, &m.Command.Umask, &m.Command.Terminals)
	c.bools(&m.Walls.Routes, &m.Walls.ImagePath, &m.Command.Script, &m.Command.Reply)
	c.text(&m.Text)
	c.text(&m.Hint)
	list(c, &m.Walls.Mounts, func(mount *Mount) {
		small(c, &mount.Op)
		small(c, &mount.Flags)
		c.text(&mount.Path)
		c.text(&mount.Source)
		c.numbers(&mount.Device, &mount.Inode)
	})
	small(c, &m.Walls.NameServer)
	for _, ports := range []*[]uint16{&m.Walls.HostPorts, &m.Walls.CredentialPorts, &m.Walls.StandInPorts} {
		list(c, ports, func(port *uint16) { small(c, port) })
	}
	list(c, &m.Command.Argv, c.text)
	list(c, &m.Command.Env, c.text)
	c.text(&m.Command.Dir)
	guard := &m.Command.Guard
	codeRule := func(rule *Rule) {
		small(c, &rule.Kind)
		c.text(&rule.Path)
		c.text(&rule.Glob)
		c.text(&rule.Text)
	}
	list(c, &guard.Rules, codeRule)
	list(c, &guard.Commands.Rules, func(rule *CommandRule) {
		c.numbers(&rule.List)
		c.text(&rule.Text)
		c.text(&rule.Origin)
	})
	c.text(&guard.Commands.Workspace)
	c.text(&guard.Commands.Home)
	list(c, &guard.Commands.Writable, codeRule)
	list(c, &guard.Commands.Path, c.text)
	c.text(&guard.Run)
	c.text(&guard.Saves)
	list(c, &guard.Mounted, c.text)
	c.bools(&guard.Writes, &guard.Explain, &guard.Warm)
	limits := &m.Command.Limits
	c.numbers(&limits.NoFile, &limits.Processes, &limits.Memory, &limits.Cores, &limits.Quota, &limits.TmpSize, &limits.TimeoutNano)
}

func (m *Message) appendTo(data []byte) []byte {
	c := codec{data: data}
	m.code(&c)
	return c.data
}

func decode(data []byte) (*Message, error) {
	var m Message
	c := codec{data: data, reading: true}
	if m.code(&c); c.broken || len(c.data) > 0 {
		return nil, errors.New("malformed message on the link")
	}
	return &m, nil
}

func (c *codec) numbers(numbers ...*int64) {
	for _, number := range numbers {
		if !c.reading {
			c.data = binary.AppendVarint(c.data, *number)
		} else if value, size := binary.Varint(c.data); size > 0 {
			*number, c.data = value, c.data[size:]
		} else {
			c.broken = true
		}
	}
}

func (c *codec) bools(values ...*bool) {
	for _, value := range values {
		var number int64
		if *value {
			number = 1
		}
		c.numbers(&number)
		if c.reading {
			*value = number != 0
		}
	}
}

// length codes a count of things that each take at least one byte.
func (c *codec) length(length int) int {
	number := int64(length)
	if c.numbers(&number); c.reading && (number < 0 || number > int64(len(c.data))) {
		c.broken = true
		return 0
	}
	return int(number)
}

func (c *codec) text(text *string) {
	if size := c.length(len(*text)); c.reading {
		*text, c.data = string(c.data[:size]), c.data[size:]
	} else {
		c.data = append(c.data, *text...)
	}
}

func small[T ~uint8 | ~uint16](c *codec, value *T) {
	number := int64(*value)
	if c.numbers(&number); c.reading {
		*value = T(number)
	}
}

func list[T any](c *codec, items *[]T, each func(*T)) {
	if count := c.length(len(*items)); c.reading && count > 0 {
		*items = make([]T, count)
	}
	for i := range *items {
		each(&(*items)[i])
	}
}
