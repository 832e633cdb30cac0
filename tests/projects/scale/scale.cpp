#include "scale.h"

#include <string>

int scale(int value) { return std::stoi(std::to_string(3 * value)); }
