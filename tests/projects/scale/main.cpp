#include <iostream>

#include "scale.h"

int main() { std::cout << scale(14) << std::endl; }
