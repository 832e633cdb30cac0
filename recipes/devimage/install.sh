# Installs one stage's packages. OFED is built for each Ubuntu release, so other bases get none.
set -eu
echo "$1" >> /opt/devimage/stages
ID=unknown
if [ -r /etc/os-release ]; then . /etc/os-release; fi
if [ "$ID" != ubuntu ]; then
  echo "warning: the base is $ID, not Ubuntu, so the $1 packages are left out"
  exit
fi

export DEBIAN_FRONTEND=noninteractive
apt-get update
if [ "$1" = base ]; then
  apt-get install -y --no-install-recommends ca-certificates curl perl python3
  name="MLNX_OFED_LINUX-$OFED_VERSION-ubuntu$VERSION_ID-$(uname -m)"
  curl -fsSL "https://content.mellanox.com/ofed/MLNX_OFED-$OFED_VERSION/$name.tgz" | tar -xz -C /tmp
  "/tmp/$name/mlnxofedinstall" --user-space-only --without-fw-update --force
  rm -r "/tmp/$name"
else
  apt-get install -y --no-install-recommends build-essential cmake gdb git ninja-build python3-venv
fi
rm -r /var/lib/apt/lists/*
