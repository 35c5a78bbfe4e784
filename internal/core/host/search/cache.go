package search

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

const (
	formatLine = "cordon search 1\n"
	maxCache   = 256 << 20
	// tick is longer than a step of the clock that stamps files. Two changes within one step get the same time.
	tick = 25 * time.Millisecond
	// worthSaving is about as long as it takes to store a cache, counted in names listed.
	worthSaving = 1_000
)

// Cache keeps answers about files for as long as those files' stamps stay the same. It is not safe for concurrent use,
// but any number of processes may share its file. A nil Cache keeps nothing.
type Cache struct {
	file, header string
	answers      map[string]*answer
	// work is how much has been done that a saved cache could spare the next run.
	work  int
	stamp []byte
	// devices says of each file system that a walk has met whether its times can be relied on.
	devices map[uint64]bool
	// Tests replace these.
	now  func() int64
	stat func(hostfs.Entry) (hostfs.Info, error)
}

type answer struct {
	stamp, value string
	// since is when the stamp was first seen, or settled.
	since  int64
	isUsed bool
}

// settled marks an answer that was found a whole tick after its stamp was first seen. Any later change gets another
// stamp. This compares no file's time with our clock, so a file server's clock may differ from ours.
const settled = -1

// program identifies the running binary, and so its tables of names and its parsers.
var program = sync.OnceValue(func() string {
	name := "/proc/self/exe" // the path that it names may have a newer binary by now
	if runtime.GOOS != "linux" {
		name, _ = os.Executable()
	}
	file, err := hostfs.OpenRegular(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	var stat unix.Stat_t
	if unix.Fstat(int(file.Fd()), &stat) != nil {
		return ""
	}
	return string(appendStamp(nil, hostfs.InfoOf(&stat)))
})

// Load reads the cache in a file, which may be "". It starts empty unless the same binary has saved that file whole,
// with the same context: all else that the answers depend on.
func Load(file, context string) *Cache {
	c := &Cache{
		file: file, header: formatLine + program() + context + "\x00",
		now: func() int64 { return time.Now().UnixNano() }, stat: hostfs.Entry.Stat, devices: map[uint64]bool{},
	}
	if program() == "" {
		c.file = ""
	}
	data, _ := hostfs.ReadFile(c.file, maxCache)
	c.decode(data)
	return c
}

// Answer returns what find says of some files, whose status the caller has just taken. question must say which they
// are, and context is all else that the answer depends on. The cost that find returns counts in names listed, and is 0
// for an answer that is not to be kept.
func (c *Cache) Answer(question, context string, find func() (value string, cost int), files ...hostfs.Info) string {
	if c == nil || slices.ContainsFunc(files, c.isUnreliable) {
		value, _ := find()
		return value
	}
	c.stamp = append(c.stamp[:0], context...)
	for _, info := range files {
		c.stamp = appendStamp(c.stamp, info)
	}
	old := c.answers[question]
	isSame := old != nil && old.stamp == string(c.stamp)
	if isSame && old.since == settled {
		old.isUsed = true
		return old.value
	}
	fresh := &answer{stamp: string(c.stamp), since: c.now(), isUsed: true}
	if isSame && fresh.since > old.since+int64(tick) {
		fresh.since = settled
	} else if isSame {
		fresh.since = min(fresh.since, old.since)
	}
	value, cost := find()
	if cost > 0 {
		fresh.value = value
		c.answers[question] = fresh
		c.work += cost
	}
	return value
}

// AnswerFor is Answer for a cache that has one question about each file. No walk need have met the file.
func (c *Cache) AnswerFor(name string, find func() (value string, cost int)) string {
	info, _ := hostfs.Peek(name)
	if _, isKnown := c.devices[info.Device]; !isKnown && info.Mode != 0 {
		c.devices[info.Device] = keepsTimes(name)
	}
	return c.Answer(name, "", find, info)
}

// isUnreliable reports whether a file might change and keep its stamp.
func (c *Cache) isUnreliable(info hostfs.Info) bool {
	if info.Mode == 0 {
		return false
	}
	// Where times are rounded, a step of the clock may well bring a recent one back. An old one is safe, and the
	// system's folders have such times if they come from a disk image.
	const recent = int64(24 * time.Hour)
	isCoarse := info.Changed%int64(time.Millisecond) == 0
	return !c.devices[info.Device] || (isCoarse && info.Changed > c.now()-recent)
}

// appendStamp relies on the ctime, which no program can set.
func appendStamp(to []byte, info hostfs.Info) []byte {
	to = binary.AppendUvarint(to, info.Device)
	to = binary.AppendUvarint(to, info.Inode)
	to = binary.AppendVarint(to, info.Size)
	to = binary.AppendVarint(to, info.Changed-info.Modified)
	return binary.LittleEndian.AppendUint64(to, uint64(info.Changed))
}

// Save stores the answers that have been used, if that would speed up the next run. It makes no folder.
func (c *Cache) Save() {
	if c.file == "" || c.work < worthSaving || hostfs.Lstat(path.Dir(c.file)).Mode == 0 {
		return
	}
	c.work = 0
	_ = journal.ReplaceLines(c.file, c.encode()) // with no cache, a search only takes longer
}

// encode ends with a checksum, as the file is not synced to the disk.
func (c *Cache) encode() []byte {
	data := []byte(c.header)
	for question, a := range c.answers {
		if !a.isUsed {
			continue
		}
		for _, text := range []string{question, a.stamp, a.value, strconv.FormatInt(a.since, 10)} {
			data = append(binary.LittleEndian.AppendUint32(data, uint32(len(text))), text...)
		}
	}
	return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

func (c *Cache) decode(data []byte) {
	const usualSize = 100
	c.answers = make(map[string]*answer, len(data)/usualSize)
	end := len(data) - crc32.Size
	if end < 0 || binary.LittleEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
		return
	}
	rest, isOurs := strings.CutPrefix(unsafe.String(&data[0], end), c.header) // nothing else has data
	for isOurs {
		var fields [4]string
		for i := range fields {
			if len(rest) < 4 {
				return
			}
			size := 4 + uint64(binary.LittleEndian.Uint32([]byte(rest[:4])))
			if size > uint64(len(rest)) {
				return
			}
			fields[i], rest = rest[4:size], rest[size:]
		}
		since, _ := strconv.ParseInt(fields[3], 10, 64)
		c.answers[fields[0]] = &answer{stamp: fields[1], value: fields[2], since: since}
	}
}
