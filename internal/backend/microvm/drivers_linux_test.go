package microvm

import (
	"encoding/json"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// The keys are those of Firecracker's own sample, tests/framework/vm_config.json, and of its docs/vsock.md.
func TestFirecrackerConfig(t *testing.T) {
	const want = `{
		"boot-source": {
			"kernel_image_path": "/machine/kernel", "initrd_path": "/machine/initramfs",
			"boot_args": "` + kernelArguments + ` reboot=k i8042.noaux i8042.nomux i8042.dumbkbd cordon_link=vsock"
		},
		"drives": [
			{"drive_id": "root", "path_on_host": "/machine/root", "is_root_device": false, "is_read_only": true},
			{"drive_id": "disk", "path_on_host": "/machine/disk", "is_root_device": false, "is_read_only": false}
		],
		"machine-config": {"vcpu_count": 3, "mem_size_mib": 640, "smt": false},
		"vsock": {"guest_cid": 3, "uds_path": "/machine/link/vsock"}
	}`
	var got, wanted any
	text := firecrackerConfig(hardware{mebibytes: 640, cores: 3})
	if json.Unmarshal([]byte(text), &got) != nil || json.Unmarshal([]byte(want), &wanted) != nil ||
		!reflect.DeepEqual(got, wanted) {
		t.Error(text)
	}
	if name := vsockListener(); name != "/machine/link/vsock_1" {
		t.Error(name)
	}
}

func TestQEMUOnKVMCannotFallBackOnEmulation(t *testing.T) {
	line := strings.Join(qemuArguments(hardware{mebibytes: 640, cores: 3}), " ")
	for _, part := range []string{"-accel kvm -cpu host", "-sandbox on", "-monitor none", "-nic none", "-nodefaults",
		"-m 640M -smp 3"} {
		if !strings.Contains(line, part) {
			t.Errorf("no %s in %s", part, line)
		}
	}
	if strings.Contains(line, "tcg") || strings.Contains(line, "mitigations") {
		t.Error(line)
	}
}

func TestLimitsSizeTheMachine(t *testing.T) {
	if h := hardwareFor(policy.Limits{Memory: 256 << 20, CPUs: 1}); h.mebibytes != 640 || h.cores != 1 {
		t.Errorf("%+v", h)
	}
	if h := hardwareFor(policy.Limits{Memory: 1 << 60, CPUs: 1 << 20}); h.mebibytes >= 1<<40 ||
		h.cores > int64(runtime.NumCPU()) {
		t.Errorf("larger than the host: %+v", h)
	}
}
