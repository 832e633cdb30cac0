extern "C" int scale(int value);
