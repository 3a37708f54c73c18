// Command csi is the node half of the lab's CSI driver, and runs in each guest.
// It serves one block volume: the disk that all guests share.
//
// It is a module of its own, to keep gRPC out of the product's go.mod.
package main

import (
	"context"
	"errors"
	"flag"
	"io/fs"
	"log"
	"net"
	"os"
	"syscall"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

const name = "disk.lab.node-orchestrator.dev"

func main() {
	socket := flag.String("socket", "", "where to listen, in the kubelet's plugins_registry")
	disk := flag.String("disk", "", "the shared disk's device")
	flag.Parse()
	log.Fatal(serve(*socket, *disk))
}

func serve(socket, disk string) error {
	node, err := os.Hostname()
	if err != nil {
		return err
	}
	if err := os.RemoveAll(socket); err != nil {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	registration.RegisterRegistrationServer(server, registrar{})
	csi.RegisterNodeServer(server, driver{node: node, disk: disk})
	return server.Serve(listener)
}

type registrar struct {
	registration.UnimplementedRegistrationServer
}

func (registrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: name, SupportedVersions: []string{"1.0.0"}}, nil
}

func (registrar) NotifyRegistrationStatus(
	_ context.Context, status *registration.RegistrationStatus,
) (*registration.RegistrationStatusResponse, error) {
	log.Printf("registered: %t %s", status.PluginRegistered, status.Error)
	return &registration.RegistrationStatusResponse{}, nil
}

type driver struct {
	csi.UnimplementedNodeServer
	node, disk string
}

func (d driver) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: d.node}, nil
}

func (driver) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	return &csi.NodeGetCapabilitiesResponse{}, nil
}

func (d driver) NodePublishVolume(_ context.Context, r *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	if err := unpublish(r.TargetPath); err != nil { // The kubelet may repeat the call.
		return nil, err
	}
	if err := os.WriteFile(r.TargetPath, nil, 0o600); err != nil {
		return nil, err
	}
	return &csi.NodePublishVolumeResponse{}, syscall.Mount(d.disk, r.TargetPath, "", syscall.MS_BIND, "")
}

func (driver) NodeUnpublishVolume(_ context.Context, r *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	return &csi.NodeUnpublishVolumeResponse{}, unpublish(r.TargetPath)
}

func unpublish(target string) error {
	// EINVAL says that nothing is mounted there, as after a reboot.
	err := syscall.Unmount(target, syscall.MNT_DETACH)
	if err != nil && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(target)
}
