# Makes the base image cheap to test on. It runs in that image, once pytest is installed.
# Where the engine's storage is FUSE, each file that a container opens is slow, and saving an
# environment looks at every file of its image, used or not.
set -e
shopt -s extglob
library=$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
packages=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')

rm -rf /usr/share/{perl,perl5,zoneinfo,ca-certificates} /usr/lib/*/{perl,gconv,security,terminfo}
rm -rf /usr/lib/*/perl-base/unicore /var/lib/dpkg /etc/ssl/certs/!(ca-certificates.crt)
rm -rf "$library"/{distutils,ensurepip,lib2to3,pydoc_data,test}
rm -rf "$packages"/{setuptools*,pkg_resources,*distutils*}
rm -rf "$packages"/pygments/lexers/{,__pycache__/}!(__*|_mapping.*|diff.*|python.*)

# Few tasks use pip, so it stays packed until one does.
tar -C "$packages" --remove-files -cf /opt/pip.tar pip
cat >/opt/venv/bin/pip <<END
#!/bin/sh
tar -C "$packages" -xf /opt/pip.tar && exec /opt/venv/bin/python -m pip "\$@"
END

# Python looks for its standard library in this archive first.
python - "$library" <<'END'
import pathlib, sys, zipfile

library = pathlib.Path(sys.argv[1])
with zipfile.PyZipFile("/tmp/library.zip", "w") as archive:
    for path in (*library.glob("*.py"), *(p.parent for p in library.glob("*/__init__.py"))):
        archive.writepy(path)
END
mv /tmp/library.zip "${library/./}.zip"
rm -rf "$library"/!(os.py|lib-dynload)

# A quarter of a short run of pytest is spent looking for garbage.
echo 'import gc; gc.set_threshold(50_000)' >"$packages/fewer_collections.pth"
