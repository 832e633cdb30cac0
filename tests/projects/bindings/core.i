%module core
%{
#include "answer.h"
%}
int answer(void);
