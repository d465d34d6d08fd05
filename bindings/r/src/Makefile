# ../configure has built tenon.so with CMake. This file keeps R from compiling the sources itself.

all: tenon.so

clean:
	rm -f tenon.so
