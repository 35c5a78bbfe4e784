package login

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Login is one of the user's logins. It is safe for concurrent use.
type Login struct {
	Kind *Kind
	// Provider is "" for an MCP server's login, and Server is "" for a provider's.
	Provider, Server string
	// IsStored says that it came from `--login`, and not from the user's own agent.
	IsStored bool

	source source
	// file is the agent's file on the host, or the store's. The locks are beside it.
	file string
	// at is the login's path in the agent's file. root is the path of that file's content in the source.
	root, at []string
	// whose has the fields of the file that at depends on.
	whose object
	// seed makes the placeholders.
	seed []byte

	// renewing is held through a refresh. It guards the fields down to mu.
	renewing sync.Mutex
	// client has the fields that worked in the agent's own request for a refresh.
	client map[string]string
	// tried is when the last refresh ended, and spent is the refresh token that it sent. It got a token, or a failure.
	tried      time.Time
	failure    error
	spent, got string
	isClosed   bool

	mu sync.Mutex
	// fields is the login's object as it was last read, at stamp. It is replaced, and never changed.
	fields object
	stamp  any
	// unsaved is a refresh that could not be written back.
	unsaved *renewal
	// rejected is the last token that a host has answered with 401.
	rejected string
	// swaps has the placeholder of each real token that has lately been seen.
	swaps [][2]string
}

// Finder looks for an agent's logins.
type Finder struct {
	// Kinds are in the order of their names.
	Kinds []*Kind
	Store Store
	// Home is the user's, and User the user's name.
	Home, User string
	// OnHost returns where the user's own agent has a path in the home.
	OnHost func(name string) string
	// Setting returns a value from one of the user's own settings files, or "".
	Setting func(file, key string) string
	// IsHostile reports whether a sandbox may have written a path.
	IsHostile func(name string) bool
	// Masked has the files that a sandbox would see but for a mask.
	Masked []string

	// read keeps each source from being read twice.
	read map[string]reading
}

type reading struct {
	content object
	stamp   any
	err     error
}

// ForProvider returns the logins that `--login` stored for a provider, or else those of the user's own agent.
func (f *Finder) ForProvider(provider string) ([]*Login, error) {
	var kinds []*Kind
	for _, k := range f.Kinds {
		if k.Server == "" && (k.Provider == provider || k.Provider == "") {
			kinds = append(kinds, k)
		}
	}
	// A kind that names the provider knows more than one for any provider.
	slices.SortStableFunc(kinds, func(a, b *Kind) int { return cmp.Compare(b.Provider, a.Provider) })
	isForAnother := func(l *Login) bool { return l.Provider != provider }
	logins, err := findAll(kinds, f.inStore)
	if logins = slices.DeleteFunc(logins, isForAnother); err != nil || len(logins) > 0 {
		return logins, err
	}
	logins, err = findAll(kinds, f.onHost)
	return slices.DeleteFunc(logins, isForAnother), err
}

// ForServers returns the logins to MCP servers that the user's own agent has.
func (f *Finder) ForServers() ([]*Login, error) {
	kinds := slices.DeleteFunc(slices.Clone(f.Kinds), func(k *Kind) bool { return k.Server == "" })
	return findAll(kinds, f.onHost)
}

// findAll returns each token once, as the first kind that has it.
func findAll(kinds []*Kind, find func(*Kind) ([]*Login, error)) (logins []*Login, err error) {
	for _, k := range kinds {
		found, failure := find(k)
		err = cmp.Or(err, failure)
		for _, l := range found {
			isSame := func(other *Login) bool { return other.id(other.Kind.Token) == l.id(k.Token) }
			if !slices.ContainsFunc(logins, isSame) {
				logins = append(logins, l)
			}
		}
	}
	return logins, err
}

func (f *Finder) inStore(k *Kind) ([]*Login, error) {
	stored := f.readOnce(file{name: f.Store.File()})
	if stored.err != nil {
		return nil, f.Store.unreadable(stored.err)
	}
	logins := k.loginsIn(objectAt(stored.content, []string{k.Name()}))
	for _, l := range logins {
		l.source, l.file, l.root, l.IsStored = file{name: f.Store.File()}, f.Store.File(), []string{k.Name()}, true
	}
	return logins, nil
}

func (f *Finder) onHost(k *Kind) (logins []*Login, err error) {
	name := f.OnHost(k.File)
	if name == "" {
		return nil, nil
	}
	if f.IsHostile(name) {
		if hostfs.Resolve(name).Exists {
			err = fmt.Errorf("%s lies where a sandbox can write, so it is not used; log in with --login", name)
		}
		return nil, err
	}
	sources := []source{f.fileAt(name)}
	if k.List != "" {
		sources[0] = list{f.fileAt(name), k.List}
	}
	// If the file is to say whose login it is, and names nobody, there is no item to ask for.
	isUnnamed := func(field string) bool { return textOf(f.readOnce(f.fileAt(name)).content, field) == "" }
	if f.usesKeyring(k.Keyring) && !slices.ContainsFunc(namesIn(k.At), isUnnamed) {
		sources = slices.Insert(sources, 0, source(f.itemOf(k, name)))
	}
	for _, from := range sources {
		found := f.readOnce(from)
		if found.err != nil {
			err = cmp.Or(err, fmt.Errorf("cannot read %s: %w", from, found.err))
		}
		content := found.content
		if kept, isItem := from.(item); isItem && strings.Contains(k.At, "{") {
			// The file says whose login the item is.
			logins = k.loginAt(content, kept.bare[:len(kept.bare)-len(splitPath(k.Token))])
		} else {
			logins = k.loginsIn(content)
		}
		for _, l := range logins {
			l.source, l.file, l.stamp = from, name, found.stamp
		}
		if len(logins) > 0 {
			return logins, nil
		}
	}
	return nil, err
}

func (f *Finder) fileAt(name string) file { return file{name, slices.Contains(f.Masked, name)} }

func (f *Finder) readOnce(from source) reading {
	key := from.String()
	if kept, isItem := from.(item); isItem {
		key += kept.account
	}
	found, isKnown := f.read[key]
	if !isKnown {
		found = readFrom(from)
		if f.read == nil {
			f.read = map[string]reading{}
		}
		f.read[key] = found
	}
	return found
}

func readFrom(from source) (found reading) {
	found.stamp = from.stamp()
	text, err := from.read()
	if err != nil {
		return reading{err: err}
	}
	found.content, found.err = parse(text)
	return found
}

func (f *Finder) usesKeyring(keyring Keyring) bool {
	if keyring.Service == "" || (keyring.System != "" && keyring.System != runtime.GOOS) {
		return false
	}
	name, key, hasSetting := strings.Cut(keyring.Setting, ":")
	return !hasSetting || slices.Contains(keyring.Values, f.Setting(name, key))
}

// itemOf names a kind's item. Agents tell their folders' items apart by a hash of the folder's path.
func (f *Finder) itemOf(k *Kind, name string) item {
	folder := path.Dir(name)
	names := map[string]string{"user": f.User, "folder_hash": digest([]byte(hostfs.Resolve(folder).Path))[:16]}
	if name != path.Join(f.Home, k.Name()) {
		names["moved_hash"] = "-" + digest([]byte(folder))[:8]
	}
	content := f.readOnce(f.fileAt(name)).content
	lookUp := func(name string) string { return cmp.Or(names[name], textOf(content, name)) }
	bare := slices.Concat(splitPath(k.At), splitPath(k.Token))
	for i := range bare {
		bare[i] = fillFrom(bare[i], content)
	}
	return item{service: fill(k.Keyring.Service, lookUp), account: fill(k.Keyring.Account, lookUp), bare: bare}
}

// loginsIn returns the logins of this kind in a file's content.
func (k *Kind) loginsIn(content object) (logins []*Login) {
	for _, at := range k.placesIn(content) {
		logins = append(logins, k.loginAt(content, at)...)
	}
	return logins
}

func (k *Kind) loginAt(content object, at []string) []*Login {
	fields := objectAt(content, at)
	if token, _ := field(fields, k.Token).(string); token == "" {
		return nil
	}
	l := &Login{Kind: k, Provider: k.Provider, at: at, fields: fields, seed: []byte(rand.Text())}
	l.whose = object{}
	for _, name := range namesIn(k.At) {
		put(l.whose, splitPath(name), textOf(content, name))
	}
	if k.Server != "" {
		l.Provider, l.Server = "", textOf(fields, k.Server)
		if l.ServerHost() == "" {
			return nil
		}
	} else if k.Provider == "" {
		l.Provider = at[len(at)-1]
	}
	l.noteTokens(fields)
	return []*Login{l}
}

// ServerHost returns HOST or HOST:PORT of the MCP server, or "".
func (l *Login) ServerHost() string {
	address, err := url.Parse(l.Server)
	if err != nil {
		return ""
	}
	return address.Host
}

// id names one of the login's fields, among all of an agent's.
func (l *Login) id(name string) string {
	return fmt.Sprintf("%q", slices.Concat([]string{l.Kind.File}, l.at, splitPath(name)))
}

// Place says where the login is kept.
func (l *Login) Place() string { return l.source.String() }

// errGone is for a login that was there at the start.
var errGone = fmt.Errorf("%w, as you have logged out", config.ErrLoggedOut)

// load returns the login as it stands now. It follows a refresh or a new login by the user's own agent. Unless
// isStrict, it reads only what seems to have changed, and makes do with the last reading of a half-written file.
func (l *Login) load(isStrict bool) (object, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if isStrict || l.source.stamp() != l.stamp {
		found := readFrom(l.source)
		if found.err != nil && isStrict {
			return nil, fmt.Errorf("cannot read %s: %w", l.source, found.err)
		}
		if found.err == nil && (isStrict || len(found.content) > 0 || !hostfs.Resolve(l.file).Exists) {
			l.fields, l.stamp = objectAt(found.content, slices.Concat(l.root, l.at)), found.stamp
		}
	}
	fields := l.fields
	if l.unsaved != nil && textOf(fields, l.Kind.RefreshToken) == l.unsaved.spent {
		fields = l.unsaved.applyTo(fields)
	}
	if textOf(fields, l.Kind.Token) == "" || textOf(fields, l.Kind.Server) != l.Server {
		return nil, errGone
	}
	l.noteTokens(fields)
	return fields, nil
}

// Client sends a request by way of the gateway, and follows no redirect.
type Client = http.RoundTripper
