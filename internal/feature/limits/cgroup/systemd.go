package cgroup

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path"
	"strconv"
	"time"

	"github.com/godbus/dbus/v5"
)

const systemdTimeout = 20 * time.Second

func findSystemd(runtimeDir string) *Site {
	uid := os.Geteuid()
	manager, marker, bus := root, "/run/systemd/system", "/run/dbus/system_bus_socket"
	if uid != 0 {
		if runtimeDir == "" {
			runtimeDir = "/run/user/" + strconv.Itoa(uid)
		}
		manager = fmt.Sprintf("%s/user.slice/user-%d.slice/user@%[2]d.service", root, uid)
		marker, bus = runtimeDir+"/systemd", runtimeDir+"/bus"
	}
	if !isWritable(manager) || !isWritable(bus) || !isWritable(marker) {
		return nil
	}
	site := &Site{Kind: "cgroup v2, in a systemd scope", bus: bus}
	site.useParent("", manager+"/cgroup.controllers")
	return site
}

// delegatedScope asks systemd for a scope around init, and returns its folder
// with the controllers on. systemd removes it when init ends, however that happens.
func (s *Site) delegatedScope(name string, initPid int, controllers []string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), systemdTimeout)
	defer cancel()
	unit := name + ".scope"
	if err := s.startScope(ctx, unit, initPid); err != nil {
		return "", fmt.Errorf("asking systemd for a scope: %w", err)
	}
	scope := path.Join(root, memberships(strconv.Itoa(initPid))[""])
	if path.Base(scope) != unit {
		return "", errors.New("systemd did not move the sandbox into its scope")
	}
	if err := os.Mkdir(scope+"/init", 0o755); err != nil { //nolint:forbidigo // no sandbox can shape /sys/fs/cgroup
		return "", err
	}
	if err := write(scope+"/init", "cgroup.procs", strconv.Itoa(initPid)); err != nil {
		return "", err
	}
	for _, controller := range controllers {
		if err := write(scope, "cgroup.subtree_control", "+"+controller); err != nil {
			return "", err
		}
	}
	return scope, nil
}

func (s *Site) startScope(ctx context.Context, unit string, pid int) error {
	const service, object = "org.freedesktop.systemd1", "/org/freedesktop/systemd1"
	const manager = service + ".Manager"
	conn, err := dbus.Connect("unix:path="+dbus.EscapeBusAddressValue(s.bus),
		dbus.WithContext(ctx), dbus.WithAuth(dbus.AuthExternal(strconv.Itoa(os.Geteuid()))))
	if err != nil {
		return err
	}
	defer conn.Close()
	signals := make(chan *dbus.Signal, 16)
	conn.Signal(signals)
	if err := conn.AddMatchSignal(dbus.WithMatchInterface(manager), dbus.WithMatchMember("JobRemoved")); err != nil {
		return err
	}
	type property struct {
		Name  string
		Value dbus.Variant
	}
	type auxiliary struct {
		Name       string
		Properties []property
	}
	properties := []property{
		{"Description", dbus.MakeVariant("Cordon sandbox")},
		{"PIDs", dbus.MakeVariant([]uint32{uint32(pid)})},
		{"Delegate", dbus.MakeVariant(true)},
		// systemd's default would cap the command below limits.pids, unreported.
		{"TasksMax", dbus.MakeVariant(uint64(math.MaxUint64))},
		{"CollectMode", dbus.MakeVariant("inactive-or-failed")},
	}
	systemd := conn.Object(service, object)
	call := systemd.CallWithContext(ctx, manager+".StartTransientUnit", 0, unit, "fail", properties, []auxiliary{})
	if call.Err != nil {
		return call.Err
	}
	for signal := range signals {
		if len(signal.Body) == 4 && signal.Body[2] == unit {
			if result := signal.Body[3]; result != "done" {
				return fmt.Errorf("its job ended as %v", result)
			}
			return nil
		}
	}
	return errors.New("it did not answer")
}
