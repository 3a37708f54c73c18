package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
)

// ticksPerSecond is the unit of the times in /proc, on every architecture that Go supports.
const ticksPerSecond = 100

// usage is a process's memory in MiB, and the CPU seconds of itself and of the children that it has reaped.
type usage struct{ rss, peak, cpu, childCPU float64 }

func usageOf(pid int) (u usage, err error) {
	stat, statErr := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	status, statusErr := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err := errors.Join(statErr, statusErr); err != nil {
		return u, err
	}
	// The four times are the 12th to 15th field after the program's name.
	times := strings.Join(strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))[11:15], " ")
	var user, system, childUser, childSystem float64
	_, err = fmt.Sscan(times, &user, &system, &childUser, &childSystem)
	u.cpu, u.childCPU = (user+system)/ticksPerSecond, (childUser+childSystem)/ticksPerSecond
	for name, value := range map[string]*float64{"VmRSS:": &u.rss, "VmHWM:": &u.peak} {
		_, rest, _ := strings.Cut(string(status), name)
		_, scanErr := fmt.Sscan(rest, value)
		*value, err = *value/1024, errors.Join(err, scanErr)
	}
	return u, err
}

// usages is that of everything that shares the processor.
type usages struct{ controller, apiServer, etcd, harness usage }

func (t *trial) usages() (all usages, err error) {
	for u, pid := range map[*usage]int{
		&all.controller: t.process.PID(), &all.apiServer: t.cluster.Program("kube-apiserver").PID(),
		&all.etcd: t.cluster.Program("etcd").PID(), &all.harness: os.Getpid(),
	} {
		if *u, err = usageOf(pid); err != nil {
			return all, err
		}
	}
	return all, nil
}

func (u usages) cpuSince(before usages) string {
	return fmt.Sprintf("controller %.2f, its agents %.2f, kube-apiserver %.2f, etcd %.2f, harness %.2f",
		u.controller.cpu-before.controller.cpu, u.controller.childCPU-before.controller.childCPU,
		u.apiServer.cpu-before.apiServer.cpu, u.etcd.cpu-before.etcd.cpu, u.harness.cpu-before.harness.cpu)
}
