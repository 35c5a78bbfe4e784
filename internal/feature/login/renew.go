package login

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

const (
	// margin is how long before its end a token is renewed. The agents use five minutes or none, so the user's own is
	// unlikely to refresh at the same moment, even if it takes no lock.
	margin = time.Minute
	// calm is the least time between refreshes of a token that has not expired, as a command can provoke a 401.
	calm = time.Minute
	// retryAfter is the least time between two tries, if the first has failed.
	retryAfter = 5 * time.Second
)

// Token returns the real token, which it renews if that is about to expire, or is the one that a host has rejected.
func (l *Login) Token(client Client, rejected string) (string, error) {
	if rejected != "" {
		l.mu.Lock()
		l.rejected = rejected
		l.mu.Unlock()
	}
	fields, err := l.current(client, rejected, nil)
	return textOf(fields, l.Kind.Token), err
}

// current is Token for all of the login's fields. asked has the client's fields from the agent's own request.
func (l *Login) current(client Client, rejected string, asked map[string]string) (object, error) {
	fields, err := l.load(false)
	if err != nil || (!l.isDue(fields, rejected) && !l.hasUnsaved()) {
		return fields, err
	}
	l.renewing.Lock()
	defer l.renewing.Unlock()
	err = l.renew(client, rejected, asked)
	fields, loadErr := l.load(false)
	switch {
	case loadErr != nil:
		return nil, loadErr
	case err != nil && (l.endsWithin(fields, 0) || textOf(fields, l.Kind.Token) == rejected):
		return nil, err
	}
	return fields, nil
}

func (l *Login) isDue(fields object, rejected string) bool {
	return textOf(fields, l.Kind.Token) == rejected || l.endsWithin(fields, margin)
}

func (l *Login) endsWithin(fields object, span time.Duration) bool {
	end, isKnown := l.Kind.expiry(fields)
	return isKnown && time.Until(end) < span
}

func (l *Login) hasUnsaved() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unsaved != nil
}

// canRefresh reports whether the profile and the login have all that a refresh needs.
func (l *Login) canRefresh(fields object, asked map[string]string) bool {
	k := l.Kind
	return k.Refresh.URL+k.Refresh.Issuer != "" && textOf(fields, k.RefreshToken) != "" &&
		(!k.isRenewedByAgent() || asked != nil)
}

// renew refreshes the login, unless somebody else has. Each refresh voids the token that it sends, and a second use of
// that may end the login. So it reads that token only once it has every lock.
func (l *Login) renew(client Client, rejected string, asked map[string]string) error {
	if l.client != nil {
		asked = l.client
	}
	_ = l.saveLate()
	fields, err := l.load(true)
	if err != nil || l.isClosed || !l.isDue(fields, rejected) || !l.canRefresh(fields, asked) {
		return err
	}
	if l.mustWait(fields) {
		return l.failure
	}
	unlock, err := l.lock()
	if err != nil {
		return err
	}
	defer unlock()
	if fields, err = l.load(true); err != nil || !l.isDue(fields, rejected) || !l.canRefresh(fields, asked) {
		return err
	}
	if err := l.source.checkWritable(); err != nil {
		return fmt.Errorf("%s cannot be written (%w), so a refresh would log you out", l.source, err)
	}
	l.spent = textOf(fields, l.Kind.RefreshToken)
	renewed, err := l.refresh(client, fields, asked)
	l.tried, l.failure = time.Now(), err
	if errors.Is(err, config.ErrLoggedOut) && l.awaitOthersRefresh() {
		l.failure = nil
	}
	if err != nil {
		return l.failure
	}
	l.client, l.got = asked, textOf(renewed.applyTo(fields), l.Kind.Token)
	l.mu.Lock()
	l.unsaved = renewed
	l.mu.Unlock()
	return l.save()
}

// mustWait reports whether the last refresh was too recent for another, or has shown that the token is dead.
func (l *Login) mustWait(fields object) bool {
	since := time.Since(l.tried)
	if l.failure == nil {
		isOurs := textOf(fields, l.Kind.Token) == l.got
		return isOurs && (since < retryAfter || (since < calm && !l.endsWithin(fields, 0)))
	}
	isSameToken := textOf(fields, l.Kind.RefreshToken) == l.spent
	return isSameToken && (since < retryAfter || errors.Is(l.failure, config.ErrLoggedOut))
}

// awaitOthersRefresh reports whether an agent that takes no lock has used the same token a moment earlier.
func (l *Login) awaitOthersRefresh() bool {
	if l.IsStored || len(l.Kind.Locks) > 0 {
		return false
	}
	for range 20 {
		fields, err := l.load(true)
		if err == nil && textOf(fields, l.Kind.RefreshToken) != l.spent {
			return true
		}
		time.Sleep(100 * time.Millisecond)
	}
	return false
}

// lock shuts out Cordon's other runs, by a lock that ends with its holder, and then the user's own agent.
func (l *Login) lock() (unlock func(), err error) {
	folder := hostfs.Resolve(path.Dir(l.file)).Path
	unlockOurs, err := hostfs.LockWithin(folder, 2*lockPatience)
	if err != nil || l.IsStored {
		return unlockOurs, err
	}
	unlockAgents, err := l.lockAll(l.Kind.Locks)
	if err != nil {
		unlockOurs()
		return nil, err
	}
	return func() {
		unlockAgents()
		unlockOurs()
	}, nil
}

// save writes the unsaved refresh into the source as that stands now. The caller holds lock.
func (l *Login) save() error {
	if !l.IsStored {
		unlock, err := l.lockAll(l.Kind.WriteLocks)
		if err != nil {
			return err
		}
		defer unlock()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	text, err := l.source.read()
	if err != nil {
		return err
	}
	content, err := parse(text)
	if err != nil {
		return err
	}
	at := slices.Concat(l.root, l.at)
	// A logout or a new login in the meantime stands.
	if textOf(objectAt(content, at), l.Kind.RefreshToken) == l.unsaved.spent {
		var changes []change
		for _, c := range l.unsaved.changes {
			changes = append(changes, change{slices.Concat(at, c.steps), c.value})
		}
		if text, err = patch(text, changes); err != nil {
			return err
		}
		if err := l.source.write(text); err != nil {
			return err
		}
	}
	l.unsaved, l.stamp = nil, nil
	return nil
}

// saveLate tries again to write a refresh that could not be written.
func (l *Login) saveLate() error {
	if !l.hasUnsaved() {
		return nil
	}
	unlock, err := l.lock()
	if err != nil {
		return err
	}
	defer unlock()
	return l.save()
}

// Close waits for a refresh that is under way, and lets no other begin. It fails if new tokens are lost.
func (l *Login) Close() error {
	l.renewing.Lock()
	defer l.renewing.Unlock()
	l.isClosed = true
	if err := l.saveLate(); err != nil {
		return fmt.Errorf("cannot write its new tokens to %s (%w), so you may have to log in again", l.source, err)
	}
	return nil
}
