# A toolchain file for Debian 12's cross compiler. CI does not use it.
#
# $ARM is a folder in which `dpkg -x` has unpacked the arm64 versions of the libraries in docs/install.md, of the -dev
# packages that they depend on, and of libgtest-dev.
#
#   sudo apt-get install g++-aarch64-linux-gnu qemu-user
#   PKG_CONFIG_LIBDIR=$ARM/usr/lib/aarch64-linux-gnu/pkgconfig cmake -B build-arm \
#     --toolchain cmake/aarch64.cmake -DCMAKE_FIND_ROOT_PATH="$ARM" -DSCN_NCCL=OFF
#   cmake --build build-arm
#   QEMU_LD_PREFIX=/usr/aarch64-linux-gnu build-arm/nccl-scenarios run --backend sim --tag quick
#
# The program starts others, so a static qemu must be registered with binfmt_misc. Since Linux 6.7, a user namespace can
# have its own. The tests of `watch` also need arm64 shells, coreutils and Python, since `watch` preloads an arm64
# library into whatever they start.
#
# qemu 7.2 sets these limits:
# - It keeps the host's order of memory accesses, so no run shows a fault of ordering.
# - It has no process_vm_readv, so the recorder stops in a job that splits a non-blocking communicator.
# - It keeps some signals for itself, and reverses the environment. So the test of the poller's signal mask fails, and
#   several in test_watch_alike.py.
# - It hides the failure of posix_spawn, so ToolOutput.ReadsBothStreamsAndStopsAToolThatHangs fails.
# - /proc/PID/exe names qemu, so SimNccl.ProcessesMeetAgainAndAgainUnderOneCommId fails.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu)
# Libraries come only from CMAKE_FIND_ROOT_PATH.
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
