package link

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed is the error for a message that does not decode.
var ErrMalformed = errors.New("malformed message on the link")

// codec walks a message's fields in a fixed order, to write them or to read them. JSON would mangle arguments that are
// not UTF-8, and reflection is slow on first use.
type codec struct {
	data    []byte
	reading bool
	broken  bool // the data that is being read is malformed
}

func (m *Message) code(c *codec) {
	integer(c, &m.Kind)
	c.numbers(&m.ID, &m.Number, &m.Signal, &m.Command.Umask, &m.Command.Terminals)
	c.bools(&m.Walls.Routes, &m.Walls.ImagePath, &m.Command.Script, &m.Command.Reply)
	c.text(&m.Text)
	c.text(&m.Hint)
	list(c, &m.Walls.Mounts, func(mount *Mount) {
		integer(c, &mount.Op)
		integer(c, &mount.Flags)
		c.text(&mount.Path)
		for _, name := range []*string{&mount.Source, &mount.Middle, &mount.Upper, &mount.Work} {
			c.text(name)
		}
		c.numbers(&mount.Device, &mount.Inode)
	})
	integer(c, &m.Walls.NameServer)
	for _, ports := range []*[]uint16{&m.Walls.HostPorts, &m.Walls.CredentialPorts, &m.Walls.StandInPorts} {
		list(c, ports, func(port *uint16) { integer(c, port) })
	}
	list(c, &m.Command.Argv, c.text)
	list(c, &m.Command.Env, c.text)
	list(c, &m.Command.Ambient, c.text)
	list(c, &m.Command.Withheld, c.text)
	c.text(&m.Command.Dir)
	guard := &m.Command.Guard
	codeRule := func(rule *Rule) {
		integer(c, &rule.Kind)
		c.text(&rule.Path)
		c.text(&rule.Glob)
		c.text(&rule.Text)
	}
	list(c, &guard.Rules, codeRule)
	list(c, &guard.Commands.Rules, func(rule *CommandRule) {
		integer(c, &rule.List)
		c.text(&rule.Text)
		c.text(&rule.Origin)
	})
	c.text(&guard.Commands.Workspace)
	c.text(&guard.Commands.Home)
	list(c, &guard.Commands.Writable, codeRule)
	list(c, &guard.Commands.Path, c.text)
	list(c, &guard.Commands.HomeMounts, c.text)
	c.text(&guard.Run)
	c.text((*string)(&guard.Saves))
	list(c, &guard.Mounted, c.text)
	c.bools(&guard.Writes, &guard.Explain, &guard.AsksForRecords, &guard.Warm)
	limits := &m.Command.Limits
	c.numbers(&limits.NoFile, &limits.Processes, &limits.Memory, &limits.Cores, &limits.Quota)
	c.numbers(&limits.TmpSize, &limits.TimeoutNano)
}

func (m *Message) appendTo(data []byte) []byte {
	c := codec{data: data}
	m.code(&c)
	return c.data
}

func decode(data []byte) (*Message, error) {
	var m Message
	c := codec{data: data, reading: true}
	m.code(&c)
	if c.broken || len(c.data) > 0 {
		return nil, ErrMalformed
	}
	return &m, nil
}

func (c *codec) numbers(numbers ...*int64) {
	for _, number := range numbers {
		if !c.reading {
			c.data = binary.AppendVarint(c.data, *number)
			continue
		}
		value, size := binary.Varint(c.data)
		if size <= 0 {
			c.broken = true
			continue
		}
		*number, c.data = value, c.data[size:]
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

// length codes a count of items. Each item takes at least one byte, so a count beyond the data is malformed.
func (c *codec) length(length int) int {
	number := int64(length)
	c.numbers(&number)
	if c.reading && (number < 0 || number > int64(len(c.data))) {
		c.broken = true
		return 0
	}
	return int(number)
}

func (c *codec) text(text *string) {
	size := c.length(len(*text))
	if c.reading {
		*text, c.data = string(c.data[:size]), c.data[size:]
	} else {
		c.data = append(c.data, *text...)
	}
}

func integer[T ~uint8 | ~uint16 | ~int64](c *codec, value *T) {
	number := int64(*value)
	c.numbers(&number)
	if c.reading {
		*value = T(number)
	}
}

func list[T any](c *codec, items *[]T, each func(*T)) {
	count := c.length(len(*items))
	if c.reading && count > 0 {
		*items = make([]T, count)
	}
	for i := range *items {
		each(&(*items)[i])
	}
}
