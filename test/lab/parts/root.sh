#!/bin/sh
# Make the guests' disk and kernel, and the files of an image layer with nsenter, in the working directory.
# It runs as the root of a user namespace.
set -eu
debian=$1 guest=$2 kubelet=$3
PATH=$PATH:/usr/sbin:/sbin

mkdir root
tar -xf "$debian" -C root --no-same-owner --exclude='./dev/*'
cp -R "$guest/." root
cp "$kubelet" csi root/usr/local/bin
cp root/boot/vmlinuz-* vmlinuz
rm root/etc/hostname root/etc/resolv.conf
# Under emulation, each of these would slow the boot.
for unit in getty.target timers.target modprobe@.service dev-hugepages.mount dev-mqueue.mount sys-kernel-debug.mount \
	sys-kernel-tracing.mount sys-kernel-config.mount sys-fs-fuse-connections.mount proc-sys-fs-binfmt_misc.automount \
	systemd-binfmt.service systemd-firstboot.service systemd-journal-flush.service systemd-pstore.service systemd-random-seed.service \
	systemd-remount-fs.service systemd-sysusers.service systemd-tmpfiles-setup-dev.service systemd-update-utmp.service \
	systemd-update-utmp-runlevel.service systemd-user-sessions.service kmod-static-nodes.service; do
	ln -s /dev/null "root/etc/systemd/system/$unit"
done
rm -r root/lib/systemd/system-generators
for unit in kubelet.service lab-csi.service lab-network.service lab-shell.socket; do
	ln -s "../$unit" root/etc/systemd/system/multi-user.target.wants
done
echo '127.0.0.1 localhost' >root/etc/hosts
mke2fs -q -t ext4 -E lazy_itable_init=0 -d root root.img 4G

libraries=lib/x86_64-linux-gnu
cp --remove-destination root/$libraries/ld-linux-x86-64.so.2 root/lib64 # It was a link to an absolute path.
tar -cf nsenter.tar -C root --dereference --hard-dereference --transform=s,usr/bin,usr/local/bin, usr/bin/nsenter \
	$libraries/libc.so.6 $libraries/libselinux.so.1 $libraries/libpcre2-8.so.0 lib64/ld-linux-x86-64.so.2
rm -rf root csi
